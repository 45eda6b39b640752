// Loading the CUDA back end, moving bytes to and from it, and hearing of its faults.
#pragma once

#include <gradine/tensor.h>

#include "core/back_end.h"
#include "core/fault.h"
#include "core/index.h"

namespace gradine::gpu {

/// Loads it on the first call. Throws `Unsupported`, saying what is missing.
BackEnd& back_end();
/// True if there is one to load. This starts no driver, which a process that forks would regret.
bool has_back_end();
/// Null until `back_end` has succeeded.
BackEnd* loaded_back_end();

/// Returns as soon as `from` has been read, without waiting for the stream.
void upload(void* to, const void* from, Index bytes, Stream stream);
/// Waits for the stream, and so throws what `throw_if_faulted` throws.
void download(void* to, const void* from, Index bytes, Stream stream);

/// The fault whose message is `pattern`. Patterns are kept for good, so they hold no sizes.
Fault make_fault(const std::string& pattern);
/// Throws `InvalidArgument`, once, if a kernel has reported a fault. It waits for nothing.
void throw_if_faulted();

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
