# The back end that runs the GPU kernels on the host. A misaligned vector traps, as on a GPU.
gradine_sources(sources host_run)
add_library(gradine_host_device OBJECT ${sources})
set_target_properties(gradine_host_device PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(gradine_host_device PUBLIC host_run ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(gradine_host_device PUBLIC GRADINE_VERSION="${PROJECT_VERSION}")
target_compile_options(
  gradine_host_device PRIVATE -O2 PUBLIC -U_FORTIFY_SOURCE -fno-strict-aliasing -Wno-unknown-pragmas
                                         -fno-sanitize=address -fsanitize-undefined-trap-on-error)
target_link_libraries(gradine_host_device PUBLIC gradine)

set_source_files_properties(${GRADINE_GPU_KERNELS} PROPERTIES LANGUAGE CXX UNITY_GROUP kernels)
add_library(gradine_host_run MODULE ${GRADINE_GPU_KERNELS})
target_compile_options(gradine_host_run PRIVATE -O1 -fsanitize=alignment)
target_link_libraries(gradine_host_run PRIVATE gradine_host_device)
gradine_unite(gradine_host_device gradine_host_run)
add_dependencies(gradine_tests gradine_host_run)

# The same with GCC's instrumentation, which host_run/trace.cpp answers. No sanitizer is linked.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT GRADINE_SANITIZED)
  add_library(gradine_traced_run MODULE ${GRADINE_GPU_KERNELS})
  target_link_libraries(gradine_traced_run PRIVATE gradine_host_device)
  target_compile_options(gradine_traced_run PRIVATE -O0 -fno-exceptions -fsanitize=thread
                                                    -fsanitize-coverage=trace-pc)
  gradine_unite(gradine_traced_run)
  # clang-tidy has read these sources once already.
  set_target_properties(gradine_traced_run PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  add_test(NAME TracedRun.Usage COMMAND gradine_tests --device=host-run --gtest_filter=GpuUsage.*)
  set_tests_properties(TracedRun.Usage PROPERTIES
                       ENVIRONMENT GRADINE_HOST_RUN=$<TARGET_FILE:gradine_traced_run>)
endif()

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
add_library(gradine_lesser_device MODULE mock/lesser_device.cpp)
target_link_libraries(gradine_lesser_device PRIVATE ${CMAKE_DL_LIBS})
target_compile_features(gradine_lesser_device PRIVATE cxx_std_20)
add_dependencies(gradine_tests gradine_mock_driver gradine_old_back_end gradine_lesser_device)
target_compile_definitions(
  gradine_test_support PUBLIC GRADINE_HOST_RUN="$<TARGET_FILE:gradine_host_run>"
                              GRADINE_MOCK_DRIVER="$<TARGET_FILE:gradine_mock_driver>"
                              GRADINE_LESSER_DEVICE="$<TARGET_FILE:gradine_lesser_device>"
                              GRADINE_OLD_BACK_END="$<TARGET_FILE:gradine_old_back_end>")

# The f64 arithmetic of OpenCL devices that have none, beside the host's.
add_executable(gradine_soft_f64_tests mock/soft_f64_test.cpp)
target_include_directories(gradine_soft_f64_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_features(gradine_soft_f64_tests PRIVATE cxx_std_20)
target_link_libraries(gradine_soft_f64_tests PRIVATE GTest::gtest_main)
gtest_discover_tests(gradine_soft_f64_tests DISCOVERY_MODE PRE_TEST)

# The CUDA back end against a mock of NVIDIA's libraries. It needs nothing else of the build.
if(TARGET gradine_cuda)
  find_package(CUDAToolkit REQUIRED)
  add_executable(gradine_cuda_runtime_tests mock/runtime_test.cpp)
  set_target_properties(gradine_cuda_runtime_tests PROPERTIES ENABLE_EXPORTS ON)
  target_include_directories(gradine_cuda_runtime_tests PRIVATE ${PROJECT_SOURCE_DIR}/src
                                                                ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(gradine_cuda_runtime_tests SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
  target_compile_features(gradine_cuda_runtime_tests PRIVATE cxx_std_20)
  target_compile_options(gradine_cuda_runtime_tests PRIVATE -O0)
  target_compile_definitions(gradine_cuda_runtime_tests
                             PRIVATE GRADINE_WITHOUT_CORE GRADINE_BACK_END="$<TARGET_FILE:gradine_cuda>")
  target_link_libraries(gradine_cuda_runtime_tests PRIVATE GTest::gtest_main CUDA::toolkit
                                                           ${CUDNN_LIBRARY} ${CMAKE_DL_LIBS})
  add_dependencies(gradine_cuda_runtime_tests gradine_cuda)
  add_test(NAME CudaRuntime.OnAMock COMMAND gradine_cuda_runtime_tests)
endif()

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
  set(quick Gpu*:EveryOperator.AgreesWithTheReferenceInEveryType/*)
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
