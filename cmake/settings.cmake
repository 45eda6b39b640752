# What all of the project's targets share.

# Before version 1, a program must be compiled anew for each minor version.
set(GRADINE_SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# Only an explicit OFF gives static archives.
set(GRADINE_LIBRARY_TYPE SHARED)
if(DEFINED BUILD_SHARED_LIBS AND NOT BUILD_SHARED_LIBS)
  set(GRADINE_LIBRARY_TYPE STATIC)
endif()

# With each function in a section of its own, a link drops what its program never calls.
add_compile_options(-ffunction-sections -fdata-sections)
set(GRADINE_DROP_UNUSED -Wl,--gc-sections)
if(APPLE)
  set(GRADINE_DROP_UNUSED -Wl,-dead_strip)
endif()

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(PROJECT_IS_TOP_LEVEL)
  find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    unset(CMAKE_CXX_COMPILER_LAUNCHER CACHE)
  endif()
endif()

string(REGEX MATCH -fsanitize GRADINE_SANITIZED "${CMAKE_CXX_FLAGS}")
# This check of UBSan's is a quarter of the time to compile, and AddressSanitizer covers it.
if(CMAKE_CXX_FLAGS MATCHES -fsanitize=address)
  add_compile_options(-fno-sanitize=object-size)
endif()

# Kernels are of no use unoptimised, and CMake optimises nothing unless it is given a build type.
add_compile_options($<$<CONFIG:>:-O2>)

# A host's -ffast-math would reorder our sums and drop our tests for NaN.
if(NOT PROJECT_IS_TOP_LEVEL)
  add_compile_options(-fno-fast-math)
endif()

# No contraction: a multiply-add is fused only where the code says so, whatever the compiler.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wno-psabi
                    $<$<BOOL:${GRADINE_WERROR}>:-Werror>)

# GCC 12 warns falsely about the insides of std::string and std::vector once they are inlined.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized -Wno-stringop-overflow
                      -Wno-array-bounds)
endif()

# Clang warns that GCC 12's std::stable_sort calls a deprecated function of its own library.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-deprecated-declarations>)

# On Windows GCC aligns its stack to 16 bytes only, yet spills wider vectors by aligned moves.
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options(-Wa,-muse-unaligned-vector-move -Wa,-mbig-obj)
endif()

# In a unity build GCC takes a source file for a header, and warns about its unnamed namespace.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND GRADINE_UNITY)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>)
endif()

# Lists the .cpp files in the given folders, and with RECURSE in theirs. Adding a file needs no edit to the build.
#
# In a unity build each folder is one translation unit, so the standard library is parsed once for
# it and not once a file. Kernels stay apart, since Highway includes them once for each target.
function(gradine_sources variable)
  cmake_parse_arguments(PARSE_ARGV 1 arg RECURSE "" "")
  set(all)
  foreach(folder IN LISTS arg_UNPARSED_ARGUMENTS)
    file(GLOB found CONFIGURE_DEPENDS ${folder}/*.cpp)
    if(arg_RECURSE)
      file(GLOB_RECURSE found CONFIGURE_DEPENDS ${folder}/*.cpp)
    endif()
    list(APPEND all ${found})
    list(FILTER found EXCLUDE REGEX "kernels\\.cpp$")
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${found} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set(${variable} ${all} PARENT_SCOPE)
endfunction()

function(gradine_unite)
  set_target_properties(${ARGN} PROPERTIES UNITY_BUILD ${GRADINE_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

# Writes a source that includes the given ones. CMake 3.25 makes no unity build of GPU code.
function(gradine_join output)
  list(TRANSFORM ARGN REPLACE "(.+)" "#include \"\\1\"\n")
  string(JOIN "" includes ${ARGN})
  file(CONFIGURE OUTPUT ${output} CONTENT "${includes}")
endfunction()

# Parses these headers once for a target, in a build with sanitizers. The release build does
# without, since clang-tidy reads its commands, and since they would hide a missing #include.
function(gradine_precompile target)
  if(GRADINE_SANITIZED)
    target_precompile_headers(${target} PRIVATE ${ARGN})
  endif()
endfunction()

# Lets a library export only what this version script names. abi/ has the lists.
function(gradine_exports target map)
  target_link_options(${target} PRIVATE "LINKER:--version-script=${map}")
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${map})
endfunction()

# Links a library with other projects' targets. Whoever links its installed archive needs the
# system's libraries that follow NAMES.
function(gradine_needs target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" NAMES)
  set_property(TARGET ${target} APPEND PROPERTY GRADINE_NEEDED_NAMES ${arg_NAMES})
  list(TRANSFORM arg_UNPARSED_ARGUMENTS REPLACE ".+" "$<BUILD_INTERFACE:\\0>")
  list(TRANSFORM arg_NAMES REPLACE ".+" "$<INSTALL_INTERFACE:\\0>")
  target_link_libraries(${target} PRIVATE ${arg_UNPARSED_ARGUMENTS} ${arg_NAMES})
endfunction()

# Makes a target one of the libraries that users link. A host that does not install them builds
# only those that it links.
function(gradine_library target)
  gradine_unite(${target})
  if(GRADINE_LIBRARY_TYPE STREQUAL STATIC)
    target_compile_definitions(${target} PUBLIC GRADINE_STATIC)
    target_link_options(${target} INTERFACE ${GRADINE_DROP_UNUSED})
  elseif(LINUX)
    gradine_exports(${target} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
    target_link_options(${target} PRIVATE ${GRADINE_DROP_UNUSED} LINKER:--as-needed)
  endif()
  set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION}
                                             SOVERSION ${GRADINE_SOVERSION})
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT GRADINE_INSTALL)
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()
