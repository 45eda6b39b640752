// What an OpenCL device needs beyond `Device::opencl`. docs/opencl.md has the rules.
//
// A process uses one device, which is chosen when it is first needed: the one that `use_device` or
// `use_queue` has named, or else GRADINE_OPENCL_DEVICE, or else the first GPU that can run the
// kernels. `Context::stream` is an in-order `cl_command_queue`, and tensors are shared virtual
// memory of its context.
#pragma once

#include <gradine/context.h>

#include <string>
#include <vector>

namespace gradine::opencl {

/// A line for each device of each platform, which says what it lacks if it cannot be used.
GRADINE_API std::vector<std::string> devices();

/// Chooses one of `devices()`. Like `use_queue`, it throws once a device is in use.
GRADINE_API void use_device(int number);
/// Takes the device and the context of the caller's `cl_command_queue`, which becomes the default.
GRADINE_API void use_queue(void* queue);
/// The `cl_command_queue` that a null stream stands for. Its context is the one to make others in.
GRADINE_API void* default_queue();

/// The device in use and its driver. Throws `Unsupported` with a message that says what is missing.
GRADINE_API std::string describe();

/// Waits for the context's queue. Throws `InvalidArgument` if a kernel has met a fault in its
/// data, such as a box that names no image; so does any copy to the host.
GRADINE_API void synchronize(const Context& context = {});

}  // namespace gradine::opencl
