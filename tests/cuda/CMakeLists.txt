# The back end that runs the GPU kernels on the host. A misaligned vector traps, as on a GPU.
gradine_sources(sources host_run)
add_library(gradine_host_run MODULE ${sources} ${GRADINE_GPU_KERNELS})
gradine_unite(gradine_host_run)
set_source_files_properties(${GRADINE_GPU_KERNELS} PROPERTIES LANGUAGE CXX UNITY_GROUP kernels)
target_include_directories(gradine_host_run PRIVATE host_run ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(gradine_host_run PRIVATE GRADINE_VERSION="${PROJECT_VERSION}")
target_compile_options(
  gradine_host_run PRIVATE -O1 -U_FORTIFY_SOURCE -fno-strict-aliasing -Wno-unknown-pragmas
                           -fno-sanitize=address -fsanitize=alignment
                           -fsanitize-undefined-trap-on-error)
target_link_libraries(gradine_host_run PRIVATE gradine)
add_dependencies(gradine_tests gradine_host_run)

# That the host run catches what it is there to catch.
add_executable(gradine_host_run_tests host_run/self/block_test.cpp host_run/block.cpp)
target_include_directories(gradine_host_run_tests PRIVATE host_run ${PROJECT_SOURCE_DIR}/src)
target_compile_options(gradine_host_run_tests PRIVATE -O0 -U_FORTIFY_SOURCE -fno-sanitize=address)
target_link_libraries(gradine_host_run_tests PRIVATE gradine GTest::gtest_main)
gtest_discover_tests(gradine_host_run_tests DISCOVERY_MODE PRE_TEST)

add_library(gradine_mock_driver MODULE mock/driver.cpp)
add_library(gradine_old_back_end MODULE mock/old_back_end.cpp)
target_include_directories(gradine_old_back_end PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(gradine_old_back_end PRIVATE gradine)
add_dependencies(gradine_tests gradine_mock_driver gradine_old_back_end)
target_compile_definitions(
  gradine_test_support PUBLIC GRADINE_HOST_RUN="$<TARGET_FILE:gradine_host_run>"
                              GRADINE_MOCK_DRIVER="$<TARGET_FILE:gradine_mock_driver>"
                              GRADINE_OLD_BACK_END="$<TARGET_FILE:gradine_old_back_end>")

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS suites.txt)
# Sets `variable` to the patterns whose lines start with `mark`, as one filter.
function(gradine_patterns variable mark)
  file(STRINGS suites.txt lines REGEX "^${mark}")
  list(TRANSFORM lines REPLACE "^[-~]" "")
  list(JOIN lines ":" filter)
  set(${variable} ${filter} PARENT_SCOPE)
endfunction()
gradine_patterns(taken "[^#~-]")
gradine_patterns(left_out "-")
gradine_patterns(slow "~")

# With sanitizers the host run takes longer than all other tests together. There it has each
# operator's examples and the tests of CUDA alone, and the suites that the CPU also runs are slow.
if(GRADINE_SANITIZED)
  set(quick Cuda*:EveryOperator.AgreesWithTheReferenceInEveryType/*)
  set(deferred ${taken}-${left_out})
else()
  set(quick ${taken})
  set(deferred ${slow})
endif()
gradine_add_tests(HostRun. ${quick}-${left_out}:${slow} --device=host-run)
gtest_discover_tests(gradine_tests TEST_FILTER ${deferred} TEST_PREFIX HostRun.
                     EXTRA_ARGS --device=host-run DISCOVERY_MODE PRE_TEST PROPERTIES LABELS slow)
add_test(NAME Gpu.AllSuites COMMAND gradine_tests --device=cuda --gtest_filter=${taken}-${left_out})
set_tests_properties(Gpu.AllSuites PROPERTIES SKIP_RETURN_CODE 77)
