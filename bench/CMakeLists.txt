# What the Python benchmarks load. Build it with `--target gradine_bridge`.
add_library(gradine_bridge MODULE EXCLUDE_FROM_ALL bridge.cpp)
target_link_libraries(gradine_bridge PRIVATE gradine::gradine)
