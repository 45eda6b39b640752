file(STRINGS ops/families.def families REGEX "^GRADINE_FAMILY")
list(TRANSFORM families REPLACE "GRADINE_FAMILY\\(([a-z_]+).*" "ops/\\1")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ops/families.def)
# What differs between systems. The other shared libraries have copies of their own.
set(systems platform/posix platform/linux)
if(WIN32)
  set(systems platform/windows)
elseif(APPLE)
  set(systems platform/posix platform/darwin)
endif()
gradine_sources(platform_sources platform ${systems})
# Only gradine::io needs the first of these, and only the program the second.
foreach(part IN ITEMS "files|encodings" console)
  string(REGEX MATCH "^[a-z]+" name ${part})
  set(platform_${name} ${platform_sources})
  list(FILTER platform_${name} INCLUDE REGEX "/(${part})\\.cpp$")
  list(REMOVE_ITEM platform_sources ${platform_${name}})
  set_source_files_properties(${platform_${name}} PROPERTIES UNITY_GROUP platform_${name})
endforeach()
set(GRADINE_CONSOLE ${platform_console} PARENT_SCOPE)
set(platform_copy "")
if(GRADINE_LIBRARY_TYPE STREQUAL SHARED)
  set(platform_copy ${platform_sources})
  list(FILTER platform_copy INCLUDE REGEX "/(library|cores|limits)\\.cpp$")
endif()

gradine_sources(c_sources c)
gradine_sources(sources RECURSE core runtime cpu ops/common ${families} graph compiler
                compiler/fused check train)
list(REMOVE_DUPLICATES sources)
list(APPEND sources ${platform_sources} ${c_sources} registry.cpp)

# What plans and launches GPU kernels is in the core, and needs no vendor's toolkit. It is one
# translation unit.
file(GLOB gpu_plans CONFIGURE_DEPENDS backends/*.cpp gpu/engines/*.cpp ops/*.cpp ops/*/gpu/*.cpp
     compiler/fused/gpu/*.cpp)
list(REMOVE_ITEM sources ${gpu_plans})
set_source_files_properties(${gpu_plans} registry.cpp PROPERTIES UNITY_GROUP gpu_plans)

add_library(gradine ${GRADINE_LIBRARY_TYPE} ${sources} ${gpu_plans})
add_library(gradine::gradine ALIAS gradine)
target_compile_features(gradine PUBLIC cxx_std_20)
target_include_directories(gradine PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                   PRIVATE .)
gradine_needs(gradine hwy::hwy fmt::fmt-header-only ${CMAKE_DL_LIBS} NAMES ${CMAKE_DL_LIBS})
target_compile_definitions(gradine PRIVATE GRADINE_VERSION="${PROJECT_VERSION}")

# Only these targets: SVE vectors cannot be array elements, and the others are not worth their size.
target_compile_definitions(
  gradine PRIVATE "HWY_DISABLED_TARGETS=~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR)")
if(GRADINE_ONE_TARGET)
  target_compile_definitions(gradine PRIVATE HWY_COMPILE_ONLY_STATIC)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    target_compile_options(gradine PRIVATE -march=haswell -maes -mpclmul)
  endif()
endif()

# Highway compiles NEON code for "+crypto", and GCC inlines that into std::array only if both have
# it. No such instruction is emitted, so CPUs without it run the result.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64" AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(gradine PRIVATE -march=armv8-a+crypto)
endif()

# Unless their tiles stay in registers, these make the debug and sanitizer tests crawl. UBSan's
# checks on each unrolled pointer would take minutes to compile. AddressSanitizer checks each access.
set(in_registers -O2 -fno-sanitize-address-use-after-scope
                 -fno-sanitize=null,alignment,pointer-overflow)
set_property(SOURCE cpu/gemm/float_kernels.cpp cpu/gemm/int16_kernels.cpp
                    ops/conv/cpu/grouped/kernels.cpp ops/conv/cpu/grouped/stencil_kernels.cpp
             PROPERTY COMPILE_OPTIONS
             "$<$<CONFIG:Debug>:${in_registers}>")

# On x86, GCC interleaves the vectors of a long function only when asked.
set_property(SOURCE ops/elementwise/cpu/kernels.cpp PROPERTY COMPILE_OPTIONS
             "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns>")

if(GRADINE_OPENMP)
  gradine_needs(gradine OpenMP::OpenMP_CXX NAMES ${OpenMP_CXX_LIB_NAMES})
endif()

gradine_library(gradine)
gradine_precompile(gradine runtime/operator.h <fmt/format.h> <cmath> <map> <numeric>)

# The kernels themselves. Each back end compiles them, and so do the tests, for the host.
file(GLOB gpu_kernels CONFIGURE_DEPENDS registry.cu gpu/kernels/*.cu ops/*/gpu/*.cu
     compiler/fused/gpu/*.cu)
set(GRADINE_GPU_KERNELS ${gpu_kernels} PARENT_SCOPE)
add_subdirectory(backends)

# Files are a library of their own, so that the core needs none of their dependencies.
if(GRADINE_IO)
  gradine_sources(sources io io/images io/labels io/hub)
  add_library(gradine_io ${GRADINE_LIBRARY_TYPE} ${sources} ${platform_files} ${platform_copy})
  add_library(gradine::io ALIAS gradine_io)
  target_include_directories(gradine_io PRIVATE .)
  target_link_libraries(gradine_io PUBLIC gradine)
  gradine_needs(gradine_io fmt::fmt-header-only nlohmann_json::nlohmann_json ZLIB::ZLIB NAMES z)
  gradine_needs(gradine_io JPEG::JPEG PNG::PNG GIF::GIF TIFF::TIFF gradine_system::webp
                gradine_system::webpdemux NAMES jpeg png gif tiff webpdemux webp)
  gradine_needs(gradine_io gradine_system::utf8proc gradine_system::xxhash pugixml::pugixml
                gradine_system::yaml-cpp gradine_system::csv NAMES utf8proc xxhash pugixml yaml-cpp csv)
  target_include_directories(gradine_io SYSTEM PRIVATE ${GRADINE_STB_HEADERS})
  # libcurl is loaded at the first download, so only its headers are needed here.
  target_include_directories(gradine_io SYSTEM PRIVATE ${GRADINE_CURL_HEADERS})
  target_link_libraries(gradine_io PRIVATE ${CMAKE_DL_LIBS})
  target_compile_options(gradine_io PRIVATE -fopenmp-simd)
  gradine_library(gradine_io)
  include(io/onnx/onnx.cmake)

  gradine_sources(sources tasks tasks/data tasks/models tasks/run tasks/report c/models)
  add_library(gradine_tasks ${GRADINE_LIBRARY_TYPE} ${sources} ${platform_copy})
  add_library(gradine::tasks ALIAS gradine_tasks)
  target_include_directories(gradine_tasks PRIVATE .)
  target_link_libraries(gradine_tasks PUBLIC gradine_io)
  gradine_needs(gradine_tasks fmt::fmt-header-only nlohmann_json::nlohmann_json pugixml::pugixml
                gradine_system::yaml-cpp ${CMAKE_DL_LIBS})
  target_compile_definitions(
    gradine_tasks PRIVATE GRADINE_MPI_LIBRARY="libgradine_mpi.so.${GRADINE_SOVERSION}")
  gradine_library(gradine_tasks)
endif()

# gradine::tasks loads this only under mpirun, so nothing else needs MPI.
if(GRADINE_MPI)
  gradine_sources(sources mpi)
  add_library(gradine_mpi ${GRADINE_LIBRARY_TYPE} ${sources} ${platform_copy})
  add_library(gradine::mpi ALIAS gradine_mpi)
  target_include_directories(gradine_mpi PRIVATE .)
  target_link_libraries(gradine_mpi PUBLIC gradine)
  gradine_needs(gradine_mpi MPI::MPI_CXX NAMES ${MPI_CXX_LIB_NAMES})
  gradine_library(gradine_mpi)
endif()
