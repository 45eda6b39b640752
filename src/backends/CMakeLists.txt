# Each back end is a library of its own, which the core loads on demand.
if(GRADINE_CUDA)
  add_subdirectory(cuda)
endif()
if(GRADINE_OPENCL)
  add_subdirectory(opencl)
endif()
