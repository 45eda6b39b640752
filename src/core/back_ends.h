// The registry of back ends: finds the one for a GPU, and loads it on first use.
#pragma once

#include "core/back_end.h"
#include "core/devices.h"

namespace gradine::gpu {

/// Throws `Unsupported`, saying what is missing.
BackEnd& back_end(Device device);
/// True if there is a file to load. This starts no driver, which a later `fork` would break.
bool has_back_end(Device device);
/// Null until `back_end` has succeeded, and for the CPU.
BackEnd* loaded_back_end(Device device);

/// What `BackEnd::launch` takes for the kernel whose struct has this mangled name and size.
const void* find_kernel(Device device, std::string_view type, std::size_t size);

}  // namespace gradine::gpu
