gradine_sources(sources .)
add_executable(gradine_cli ${sources} ${GRADINE_CONSOLE})
target_include_directories(gradine_cli PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(gradine_cli PROPERTIES OUTPUT_NAME gradine)
gradine_unite(gradine_cli)
# Nothing here is hot, and CLI11 is slow to optimise.
target_compile_options(gradine_cli PRIVATE $<IF:$<CONFIG:Debug>,-O0,-Og>)
target_link_libraries(gradine_cli PRIVATE gradine::tasks CLI11::CLI11 fmt::fmt-header-only
                                          nlohmann_json::nlohmann_json)
if(GRADINE_MPI)
  add_dependencies(gradine_cli gradine_mpi)
endif()
