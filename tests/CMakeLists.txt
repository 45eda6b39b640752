include(GoogleTest)

# Tests use the public headers only. Their own code is not worth optimising.
gradine_sources(sources support)
add_library(gradine_test_support OBJECT ${sources})
target_include_directories(gradine_test_support PUBLIC .)
target_compile_options(gradine_test_support PUBLIC -O0 -Wno-dangling-else)
target_compile_definitions(
  gradine_test_support PUBLIC GRADINE_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data"
                              GRADINE_PROGRAM="$<TARGET_FILE:gradine_cli>")
target_link_libraries(gradine_test_support PUBLIC gradine GTest::gtest ZLIB::ZLIB JPEG::JPEG
                                                  PNG::PNG TIFF::TIFF gradine_system::webp
                                                  $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)

gradine_sources(sources ops)
add_library(gradine_test_kernels OBJECT ${sources})
target_link_libraries(gradine_test_kernels PRIVATE gradine_test_support)

# These need only the core library, for the builds that test other CPUs and compilers.
add_executable(gradine_kernel_tests EXCLUDE_FROM_ALL)
target_link_libraries(gradine_kernel_tests PRIVATE gradine_test_kernels gradine_test_support)

gradine_sources(sources core graph check train io c cli device fuzz)
add_executable(gradine_tests ${sources})
add_dependencies(gradine_tests gradine_cli)
target_link_libraries(gradine_tests PRIVATE gradine_test_kernels gradine_test_support gradine::tasks)
gradine_unite(gradine_test_support gradine_test_kernels gradine_tests)
gradine_precompile(gradine_tests support/testing.h)

# Adds the tests that `filter` selects, to be run with the arguments that follow. With sanitizers a
# process takes longer to start and end than most tests take, so a few run them all.
function(gradine_add_tests prefix filter)
  if(NOT GRADINE_SANITIZED)
    gtest_discover_tests(gradine_tests TEST_FILTER ${filter} TEST_PREFIX "${prefix}"
                         EXTRA_ARGS ${ARGN} DISCOVERY_MODE PRE_TEST)
    return()
  endif()
  foreach(shard RANGE 7)
    add_test(NAME ${prefix}Shard${shard}
             COMMAND gradine_tests --gtest_brief=1 --gtest_filter=${filter} ${ARGN})
    set_tests_properties(${prefix}Shard${shard}
                         PROPERTIES ENVIRONMENT "GTEST_TOTAL_SHARDS=8;GTEST_SHARD_INDEX=${shard}")
  endforeach()
endfunction()

gradine_add_tests("" -Slow*:Gpu*)
gtest_discover_tests(gradine_tests TEST_FILTER Slow* DISCOVERY_MODE PRE_TEST
                     PROPERTIES LABELS slow)

# The paths that only some CPUs take, on whichever this is.
set(Intel few_line_buffers=1,fast_bf16=0)
set(Amd few_line_buffers=0,fast_bf16=1)
foreach(vendor IN ITEMS Intel Amd)
  add_test(NAME Vendor.As${vendor} COMMAND gradine_tests --gtest_filter=Vendor.*)
  set_tests_properties(Vendor.As${vendor} PROPERTIES ENVIRONMENT GRADINE_CPU=${${vendor}})
endforeach()
add_test(NAME Fast.WithoutVnni COMMAND gradine_tests --gtest_filter=Fast.Agrees*:Fast.NeverOverflows)
set_tests_properties(Fast.WithoutVnni PROPERTIES ENVIRONMENT GRADINE_CPU=vnni=0)

add_subdirectory(device)

# tests/python/onnx runs it.
add_executable(onnx_driver onnx/driver.cpp)
target_include_directories(onnx_driver PRIVATE .)
target_compile_options(onnx_driver PRIVATE -O0)
target_link_libraries(onnx_driver PRIVATE gradine::io)
