// OpenCL's functions, for tests that are built where there is no loader to link.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>

/// The function of the loader that the back end has loaded.
#define LOADERS(function) \
  reinterpret_cast<decltype(&(function))>(dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #function))
