# The OpenCL back end: libgradine_opencl.so, which the core loads from its own folder on demand.

set(GRADINE_OPENCL_TOOLCHAIN "" CACHE PATH "Where scripts/opencl-toolchain has put Clang, LLVM and OpenCL")
set(tools ${GRADINE_OPENCL_TOOLCHAIN}/bin)
if(NOT EXISTS ${tools}/llvm-spirv-19)
  message(FATAL_ERROR "The OpenCL back end needs GRADINE_OPENCL_TOOLCHAIN. `make opencl` installs one")
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)

# Compiles device code to LLVM's bitcode. Drivers optimise for their own devices, and more than -O1
# makes instructions that SPIR-V lacks. Clang's HIP mode would define the host's macros too.
function(gradine_bitcode output source)
  add_custom_command(
    OUTPUT ${output} DEPENDS ${source} DEPFILE ${output}.d VERBATIM
    COMMAND ${tools}/clang++-19 -x hip --offload=spirv64 --cuda-device-only -nogpulib -nogpuinc
            -std=c++20 -O1 -funroll-loops -fno-strict-aliasing -ffp-contract=off ${ARGN} -D_GLIBCXX_NO_ASSERTIONS
            -DGRADINE_WITHOUT_CORE -U__SSE__ -U__SSE2__ -U__SIZEOF_FLOAT128__ -U__FLOAT128__
            -include ${CMAKE_CURRENT_SOURCE_DIR}/spirv/builtins.h -I${CMAKE_CURRENT_SOURCE_DIR}/spirv
            -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include
            -MD -MF ${output}.d -MT ${output} -emit-llvm -c ${source} -o ${output})
endfunction()

set(here ${CMAKE_CURRENT_BINARY_DIR})
list(FILTER gpu_kernels EXCLUDE REGEX "/registry\\.cu$")
gradine_join(kernels.cu ${gpu_kernels})
# With everything inlined, a driver can tell which address space each generic pointer is of.
gradine_bitcode(${here}/kernels.bc ${here}/kernels.cu -fgpu-inline-threshold=100000)
gradine_bitcode(${here}/soft_f64.bc ${CMAKE_CURRENT_SOURCE_DIR}/spirv/soft_f64.cu)
add_custom_command(
  OUTPUT ${here}/modules.cpp BYPRODUCTS ${here}/modules.spv VERBATIM
  DEPENDS ${here}/kernels.bc ${here}/soft_f64.bc spirv/pack.py spirv/soften.py
  COMMAND Python::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/spirv/pack.py ${tools}
          ${here}/kernels.bc ${here}/soft_f64.bc ${here}/modules.cpp)

# The toolchain has many other libraries, which must not hide the system's. So the build's programs
# see links to these alone: its loader, and the later C++ runtime that its PoCL needs.
file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
foreach(library IN ITEMS libOpenCL.so.1 libstdc++.so.6 libgcc_s.so.1)
  file(CREATE_LINK ${GRADINE_OPENCL_TOOLCHAIN}/lib/${library}
       ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${library} SYMBOLIC)
endforeach()

gradine_sources(sources .)
add_library(gradine_opencl MODULE ${sources} ${here}/modules.cpp)
gradine_unite(gradine_opencl)
target_include_directories(gradine_opencl PRIVATE ../.. ${PROJECT_SOURCE_DIR}/include)
target_compile_features(gradine_opencl PRIVATE cxx_std_20)
target_compile_definitions(gradine_opencl PRIVATE GRADINE_VERSION="${PROJECT_VERSION}" GRADINE_WITHOUT_CORE)
target_link_libraries(gradine_opencl PRIVATE ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libOpenCL.so.1
                                             fmt::fmt-header-only)
target_link_options(gradine_opencl PRIVATE LINKER:--no-undefined)
gradine_exports(gradine_opencl ${CMAKE_CURRENT_SOURCE_DIR}/../exports.map)

# Once it is installed, it takes the system's OpenCL loader.
if(GRADINE_INSTALL)
  install(TARGETS gradine_opencl LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT runtime)
endif()
add_dependencies(gradine gradine_opencl)
