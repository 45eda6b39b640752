// A GPU's back end, transfers to and from it, and the faults that its kernels report.
#pragma once

#include <gradine/tensor.h>

#include "core/back_end.h"
#include "core/devices.h"
#include "core/fault.h"
#include "core/index.h"

namespace gradine::gpu {

/// These load it on first use, and the second starts the driver. They throw `Unsupported`, saying
/// what is missing.
const Module& module_of(Device device);
BackEnd& back_end(Device device);
/// True if there is a file to load. This starts no driver, which a later `fork` would break.
bool has_back_end(Device device);
/// Null until `back_end` has succeeded, and for the CPU.
BackEnd* loaded_back_end(Device device);

/// What `BackEnd::launch` takes for the kernel whose struct has this mangled name and size.
const void* find_kernel(Device device, const char* type, std::size_t size);

/// Returns as soon as `from` has been read, without waiting for the stream.
void upload(Device device, void* to, const void* from, Index bytes, Stream stream);
/// Waits for the stream, and so throws what `synchronize` throws.
void download(Device device, void* to, const void* from, Index bytes, Stream stream);

/// What keeps the caller's memory alive, as `owner` does, and within reach of the device's kernels.
std::shared_ptr<const void> borrowed(Device device, const void* memory,
                                     std::shared_ptr<const void> owner);

/// The fault whose message is `pattern`. Patterns are kept for good, so they hold no sizes.
Fault make_fault(Device device, const std::string& pattern);
/// Throws `InvalidArgument`, once, if a kernel has reported a fault. It waits for nothing, and so
/// sees nothing where kernels do not reach pinned memory.
void throw_if_faulted(Device device);
/// Waits for the stream, and then throws any fault in the same way.
void synchronize(Device device, Stream stream);

}  // namespace gradine::gpu

namespace gradine {

/// The same elements on another device.
inline Spec on_device(const Spec& spec, Device device) {
  if (!spec || spec.device() == device) return spec;
  return Spec(spec.shape(), spec.dtype(), spec.layout(), device);
}

/// `tensor` if it is on `device`, and otherwise a copy there of all its bytes, gaps included.
Tensor moved_to(Device device, const Tensor& tensor, const Context& context = {});

}  // namespace gradine
