// Transfers to and from a GPU, and the faults that its kernels report.
#pragma once

#include <gradine/tensor.h>

#include "core/back_ends.h"
#include "core/fault.h"
#include "core/index.h"

namespace gradine::gpu {

/// Returns as soon as `from` has been read, without waiting for the stream.
void upload(Device device, void* to, const void* from, Index bytes, Stream stream);
/// Waits for the stream, and so throws what `throw_if_faulted` throws.
void download(Device device, void* to, const void* from, Index bytes, Stream stream);

/// The fault whose message is `pattern`. Patterns are kept for good, so they hold no sizes.
Fault make_fault(Device device, const std::string& pattern);
/// Throws `InvalidArgument`, once, if a kernel has reported a fault. It waits for nothing.
void throw_if_faulted(Device device);
/// Waits for the stream, and then calls `throw_if_faulted`.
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
