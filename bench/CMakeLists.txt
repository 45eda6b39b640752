# Convolution beside oneDNN, which nothing else links. bench/run installs it and sets this.
set(GRADINE_ONEDNN "" CACHE PATH "The prefix of oneDNN 3.13 or later, for the benchmarks")
if(GRADINE_ONEDNN)
  find_package(CLI11 REQUIRED)
  find_package(fmt REQUIRED)
  find_package(nlohmann_json REQUIRED)
  gradine_sources(sources conv)
  add_executable(bench_conv EXCLUDE_FROM_ALL ${sources})
  gradine_unite(bench_conv)
  target_compile_options(bench_conv PRIVATE -Og)
  target_include_directories(bench_conv SYSTEM PRIVATE ${GRADINE_ONEDNN}/include)
  # The folder also has the C++ and OpenMP runtimes that oneDNN was built for. Both sides use them.
  target_link_directories(bench_conv PRIVATE ${GRADINE_ONEDNN}/lib)
  target_link_libraries(bench_conv PRIVATE dnnl gradine::gradine CLI11::CLI11 fmt::fmt-header-only
                                           nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX)
endif()
