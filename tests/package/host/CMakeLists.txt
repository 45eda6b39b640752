# A project that builds Gradine as a part of itself.
cmake_minimum_required(VERSION 3.25)
project(host LANGUAGES CXX)
enable_testing()
add_compile_options(-ffast-math)

add_subdirectory(${GRADINE_SOURCE} gradine)
add_executable(core core.cpp)
target_link_libraries(core PRIVATE gradine::gradine)

add_test(NAME core COMMAND core)

if(TARGET gradine::io)
  add_executable(files files.cpp)
  target_link_libraries(files PRIVATE gradine::io)
  add_test(NAME files COMMAND files)
endif()

get_property(folders DIRECTORY ${GRADINE_SOURCE} PROPERTY SUBDIRECTORIES)
if(NOT folders STREQUAL ${GRADINE_SOURCE}/src)
  message(FATAL_ERROR "Gradine adds more than its libraries: ${folders}")
endif()
foreach(variable CMAKE_BUILD_TYPE CMAKE_INSTALL_LIBDIR CMAKE_RUNTIME_OUTPUT_DIRECTORY)
  if(${variable})
    message(FATAL_ERROR "Gradine sets the host's ${variable}")
  endif()
endforeach()
