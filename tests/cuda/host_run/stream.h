#pragma once

namespace gradine::gpu::host_run {

/// What `Context::stream` may point at in the host run. All streams share one queue.
struct Stream {
  /// Kernels that are launched now will run their blocks and threads from the last to the first.
  bool descending = false;
  /// How often the host has waited for work of this stream that was not yet done.
  int waits = 0;
};

}  // namespace gradine::gpu::host_run
