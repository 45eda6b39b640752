# Finds the system packages that the chosen parts need, and names all that are missing at once.

# The tests run the program, and the program reads files.
if(NOT GRADINE_IO)
  set(GRADINE_PROGRAM OFF)
endif()
if(NOT GRADINE_PROGRAM)
  set(GRADINE_TESTS OFF)
endif()

# As find_package, but a failure adds the Debian package to the list `missing`. A target that a
# host has already defined serves as well.
macro(gradine_find missing debian target package)
  if(NOT TARGET ${target})
    find_package(${package} ${ARGN} QUIET)
  endif()
  if(NOT TARGET ${target})
    list(APPEND ${missing} ${debian})
  endif()
endmacro()

set(missing "")
set(missing_for_io "")

gradine_find(missing libhwy-dev hwy::hwy hwy 1.0.3)
gradine_find(missing libfmt-dev fmt::fmt-header-only fmt)
if(GRADINE_OPENMP)
  # GCC comes with its OpenMP runtime, so only Clang can lack one.
  string(REGEX MATCH "^[0-9]+" compiler_major "${CMAKE_CXX_COMPILER_VERSION}")
  gradine_find(missing libomp-${compiler_major}-dev OpenMP::OpenMP_CXX OpenMP COMPONENTS CXX)
endif()
if(GRADINE_IO)
  gradine_find(missing_for_io zlib1g-dev ZLIB::ZLIB ZLIB)
  gradine_find(missing_for_io nlohmann-json3-dev nlohmann_json::nlohmann_json nlohmann_json)
  gradine_find(missing_for_io libjpeg-dev JPEG::JPEG JPEG)
  gradine_find(missing_for_io libpng-dev PNG::PNG PNG)
endif()
if(GRADINE_PROGRAM)
  gradine_find(missing libcli11-dev CLI11::CLI11 CLI11)
endif()
if(GRADINE_TESTS)
  gradine_find(missing libgtest-dev GTest::gtest_main GTest)
endif()

# A host that wants only the core need not have what files need.
if(missing_for_io AND NOT PROJECT_IS_TOP_LEVEL AND NOT GRADINE_PROGRAM)
  list(JOIN missing_for_io " " missing_for_io)
  message(STATUS "gradine::io is left out. For it, run: apt-get install ${missing_for_io}")
  set(GRADINE_IO OFF)
else()
  list(APPEND missing ${missing_for_io})
endif()

if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "Gradine needs system packages that were not found. On Debian, run:\n"
                      "  apt-get install ${missing}\n")
endif()

if(GRADINE_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
  if(NOT MPI_CXX_FOUND)
    message(STATUS "gradine::mpi is left out. For it, run: apt-get install libopenmpi-dev")
    set(GRADINE_MPI OFF)
  endif()
endif()
