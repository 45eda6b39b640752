# The tests' own targets under libFuzzer. What is covered is the library, and not they.
gradine_sources(sources . ..)
list(FILTER sources EXCLUDE REGEX "_test\\.cpp$")
add_executable(gradine_fuzz ${sources} ../../support/files.cpp ../../support/pictures.cpp)
gradine_unite(gradine_fuzz)
target_include_directories(gradine_fuzz PRIVATE ../..)
target_compile_options(gradine_fuzz PRIVATE -fno-sanitize=fuzzer-no-link,undefined
                                            -Wno-unused-command-line-argument)
target_compile_definitions(gradine_fuzz PRIVATE GRADINE_TEST_DATA="" GRADINE_PROGRAM="")
target_link_options(gradine_fuzz PRIVATE -fsanitize=fuzzer)
target_link_libraries(gradine_fuzz PRIVATE gradine::io ZLIB::ZLIB JPEG::JPEG PNG::PNG TIFF::TIFF
                                           gradine_system::webp)
