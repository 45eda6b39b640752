include(GoogleTest)

# Tests use the public headers only. Their own code is not worth optimising.
gradine_sources(sources support core ops graph check train io c cli cuda fuzz)
add_executable(gradine_tests ${sources})
gradine_unite(gradine_tests)
target_include_directories(gradine_tests PRIVATE .)
target_compile_options(gradine_tests PRIVATE -O0 -Wno-dangling-else)
target_compile_definitions(
  gradine_tests PRIVATE GRADINE_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data"
                        GRADINE_PROGRAM="$<TARGET_FILE:gradine_cli>")
add_dependencies(gradine_tests gradine_cli)
target_link_libraries(gradine_tests PRIVATE gradine::io GTest::gtest ZLIB::ZLIB JPEG::JPEG PNG::PNG)

gtest_discover_tests(gradine_tests TEST_FILTER -Slow*:Cuda* DISCOVERY_MODE PRE_TEST)
gtest_discover_tests(gradine_tests TEST_FILTER Slow* DISCOVERY_MODE PRE_TEST
                     PROPERTIES LABELS slow)

add_subdirectory(cuda)

# tests/python/onnx runs it.
add_executable(onnx_driver onnx/driver.cpp)
target_include_directories(onnx_driver PRIVATE .)
target_compile_options(onnx_driver PRIVATE -O0)
target_link_libraries(onnx_driver PRIVATE gradine::io)
