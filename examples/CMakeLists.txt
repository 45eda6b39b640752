# A project of its own, which builds against an installed Gradine or as a part of Gradine's build.
# Each program checks its own results, and is a test.
cmake_minimum_required(VERSION 3.25)
project(gradine_examples LANGUAGES C CXX)
enable_testing()

if(NOT TARGET gradine::gradine)
  find_package(gradine 0.2 REQUIRED)
endif()

function(add_example source)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE gradine::gradine)
  add_test(NAME example.${name} COMMAND ${name} ${ARGN})
endfunction()

add_example(own_memory.cpp)
add_example(expressions.cpp)
add_example(training.cpp)
add_example(own_kernel.cpp)
add_example(own_operator.cpp)

find_package(Threads REQUIRED)
add_example(own_threads.c)
target_link_libraries(own_threads PRIVATE Threads::Threads)
# Linked as C++ only to get the flags that a library with sanitizers needs.
set_target_properties(own_threads PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF LINKER_LANGUAGE CXX)

if(TARGET gradine::io)
  add_example(fine_tune.cpp)
  target_link_libraries(fine_tune PRIVATE gradine::io)
endif()

set(FASHION_MNIST /usr/share/datasets/fashion-mnist CACHE PATH "Fashion-MNIST's four IDX files")
if(TARGET gradine::tasks)
  add_example(make_pictures.cpp pictures 0.05 ${FASHION_MNIST})
  add_example(detect.cpp pictures)
  target_link_libraries(make_pictures PRIVATE gradine::io)
  target_link_libraries(detect PRIVATE gradine::tasks)
  add_example(own_network.c pictures/clothes)
  target_link_libraries(own_network PRIVATE gradine::tasks)
  set_target_properties(own_network PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF LINKER_LANGUAGE CXX)
  set_property(TEST example.make_pictures PROPERTY FIXTURES_SETUP pictures)
  set_property(TEST example.detect example.own_network PROPERTY FIXTURES_REQUIRED pictures)
  if(NOT EXISTS ${FASHION_MNIST})
    set_property(TEST example.make_pictures example.detect example.own_network PROPERTY DISABLED ON)
  endif()
endif()

find_package(PNG)
if(PNG_FOUND AND TARGET gradine::io)
  add_example(deformable_head.cpp --steps 20 --data ${FASHION_MNIST})
  target_link_libraries(deformable_head PRIVATE gradine::io PNG::PNG)
  set_property(TEST example.deformable_head
               PROPERTY SKIP_REGULAR_EXPRESSION "train-images[^:]*: cannot open it")
endif()
