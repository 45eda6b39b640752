cmake_minimum_required(VERSION 3.25)
project(gradine VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "The operators that train convolutional networks and detectors")

option(GRADINE_OPENMP "Run kernels on OpenMP threads" ON)
option(GRADINE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(GRADINE_ONE_TARGET "Compile kernels for AVX2 or NEON alone, for a short edit loop" OFF)
option(GRADINE_UNITY "Compile the files of a folder together, for a short clean build" ON)
option(GRADINE_WERROR "Treat warnings as errors" OFF)

include(cmake/settings.cmake)
add_subdirectory(src)
add_subdirectory(cli)
add_subdirectory(bench)
if(GRADINE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
