// Builds kernels for a device, through a cache on disk.
#pragma once

#include "backends/opencl/devices.h"
#include "backends/opencl/modules.h"

namespace gradine::gpu {

/// Those of the kernel whose struct has this mangled name and size, or null.
const KernelModules* find_modules(const char* type, std::size_t size);

/// The one that the device can run. Throws `Unsupported`, naming what it lacks.
Spirv module_for(const OpenclDevice& device, const KernelModules& modules);

Owned<cl_kernel> build_kernel(cl_context context, const OpenclDevice& device,
                              const KernelModules& modules);

}  // namespace gradine::gpu
