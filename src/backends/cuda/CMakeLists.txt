# The CUDA back end: libgradine_cuda.so, which the core loads from its own folder on demand.

# One PTX serves both GPUs, so each kernel passes through nvcc's front end once. Newer GPUs compile
# that PTX when they load it.
set(GRADINE_CUDA_CODE "sm_80,sm_90,compute_80" CACHE STRING "What nvcc makes of the sm_80 PTX")
option(GRADINE_CUDA_NO_SPILLS "A kernel that spills registers fails the build" OFF)
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(CMAKE_CUDA_COMPILER nvcc PATHS /usr/local/cuda/bin)
  if(NOT CMAKE_CUDA_COMPILER)
    message(FATAL_ERROR "The CUDA back end needs nvcc, from the CUDA toolkit 12 or later")
  endif()
endif()
set(CMAKE_CUDA_ARCHITECTURES OFF)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)
find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
if(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  message(FATAL_ERROR "The CUDA back end needs cuDNN 9. Set CUDNN_INCLUDE_DIR and CUDNN_LIBRARY")
endif()

# nvcc spends longer on most files' headers than on their kernels, so it gets eight at a time.
set(units ${gpu_kernels})
if(GRADINE_UNITY)
  set(units "")
  list(LENGTH gpu_kernels count)
  math(EXPR last "${count} - 1")
  foreach(first RANGE 0 ${last} 8)
    list(SUBLIST gpu_kernels ${first} 8 part)
    list(APPEND units ${CMAKE_CURRENT_BINARY_DIR}/kernels_${first}.cu)
    gradine_join(kernels_${first}.cu ${part})
  endforeach()
endif()

gradine_sources(sources .)
add_library(gradine_cuda MODULE ${sources} ${units})
target_include_directories(gradine_cuda PRIVATE . ../.. ${PROJECT_SOURCE_DIR}/include)
target_include_directories(gradine_cuda SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
target_compile_features(gradine_cuda PRIVATE cxx_std_20)
target_compile_definitions(gradine_cuda PRIVATE GRADINE_VERSION="${PROJECT_VERSION}" GRADINE_WITHOUT_CORE)
target_link_libraries(gradine_cuda PRIVATE CUDA::cudart CUDA::cublas ${CUDNN_LIBRARY})
target_link_options(gradine_cuda PRIVATE LINKER:--no-undefined)
gradine_exports(gradine_cuda ${CMAKE_CURRENT_SOURCE_DIR}/../exports.map)

# The folder's options are for the C++ compiler. As there, only the code fuses a multiply and an add.
get_directory_property(cxx_options COMPILE_OPTIONS)
set(cuda_options -std=c++20 --expt-relaxed-constexpr --fmad=false -Xcompiler=-fvisibility=hidden
                 -arch=compute_80 -code=${GRADINE_CUDA_CODE} -Xfatbin=-compress-all
                 $<$<BOOL:${GRADINE_WERROR}>:-Werror=all-warnings>
                 $<$<BOOL:${GRADINE_CUDA_NO_SPILLS}>:-Xptxas=--warn-on-spills,--warning-as-error>)
set_target_properties(
  gradine_cuda PROPERTIES COMPILE_OPTIONS
  "$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>;$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")

# NVIDIA's libraries are not ours to ship. A wheel finds those that pip installed beside it.
set_target_properties(gradine_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
if(GRADINE_INSTALL)
  install(TARGETS gradine_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT runtime)
endif()
add_dependencies(gradine gradine_cuda)
