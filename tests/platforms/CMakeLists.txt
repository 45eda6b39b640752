# The core alone and its tests, for a toolchain that has no other library. scripts/test-platform
# builds this.
cmake_minimum_required(VERSION 3.25)
project(gradine_on_a_platform LANGUAGES CXX)
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/gradine/bin)

# Highway and fmt serve as headers. Links keep the rest of this system's headers out of sight.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
foreach(folder IN ITEMS hwy fmt)
  file(CREATE_LINK /usr/include/${folder} ${PROJECT_BINARY_DIR}/include/${folder} SYMBOLIC)
endforeach()
foreach(target IN ITEMS hwy::hwy fmt::fmt-header-only)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${PROJECT_BINARY_DIR}/include)
endforeach()
target_compile_definitions(fmt::fmt-header-only INTERFACE FMT_HEADER_ONLY)

set(GRADINE_IO OFF CACHE BOOL "")
set(GRADINE_OPENMP OFF CACHE BOOL "")
add_subdirectory(${root} gradine)

# The parts of the platform layer that only gradine::io and the program use.
get_directory_property(files DIRECTORY ${root}/src DEFINITION platform_files)
get_directory_property(console DIRECTORY ${root}/src DEFINITION platform_console)
add_library(system STATIC ${files} ${console})
target_compile_features(system PUBLIC cxx_std_20)
target_include_directories(system PUBLIC ${root}/src)

add_executable(check_examples check_examples.cpp)
target_link_libraries(check_examples PRIVATE gradine::gradine system)

set(gtest /usr/src/googletest/googletest)
file(GLOB tests CONFIGURE_DEPENDS ${root}/tests/ops/*.cpp ${root}/tests/c/*.cpp)
set(support allocations main property testing)
list(TRANSFORM support REPLACE ".+" ${root}/tests/support/\\0.cpp)
set_source_files_properties(${tests} PROPERTIES UNITY_GROUP tests)
set_source_files_properties(${support} PROPERTIES UNITY_GROUP support)
add_executable(kernel_tests ${tests} ${support} system_test.cpp ${gtest}/src/gtest-all.cc)
set_target_properties(kernel_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP
                                              CXX_VISIBILITY_PRESET hidden)
target_include_directories(kernel_tests PRIVATE ${root}/tests ${gtest} ${gtest}/include)
target_compile_definitions(kernel_tests PRIVATE GRADINE_TEST_DATA="${root}/tests/data")
target_compile_options(kernel_tests PRIVATE -O0 -w $<$<BOOL:${MINGW}>:-Wa,-mbig-obj>)
target_link_libraries(kernel_tests PRIVATE gradine::gradine system)
