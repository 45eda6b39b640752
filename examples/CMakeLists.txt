# A project of its own, which builds against an installed Gradine or as a part of Gradine's build.
cmake_minimum_required(VERSION 3.25)
project(gradine_examples LANGUAGES CXX)
enable_testing()

if(NOT TARGET gradine::gradine)
  find_package(gradine REQUIRED)
endif()
find_package(PNG REQUIRED)

set(FASHION_MNIST /usr/share/datasets/fashion-mnist CACHE PATH "Fashion-MNIST's four IDX files")

add_executable(deformable_head deformable_head.cpp)
target_link_libraries(deformable_head PRIVATE gradine::gradine gradine::io PNG::PNG)
add_test(NAME example.deformable_head COMMAND deformable_head --steps 20 --data ${FASHION_MNIST})
if(NOT EXISTS ${FASHION_MNIST})
  set_property(TEST example.deformable_head PROPERTY DISABLED true)
endif()
