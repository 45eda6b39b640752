#pragma once

#include <cstdint>

namespace gradine::gpu::host_run {

/// How well kernels would use a GPU.
struct Usage {
  /// Over all steps of all warps: the lanes that took part, and 32 for each step.
  std::int64_t lanes_active = 0;
  std::int64_t lanes_issued = 0;
  /// Over all blocks: the bytes that they loaded or stored, and those of the sectors that hold
  /// them.
  std::int64_t bytes_used = 0;
  std::int64_t bytes_moved = 0;
};

/// What `Context::stream` may point at in the host run. All streams share one queue.
struct Stream {
  /// Kernels that are launched now will run their blocks and threads from the last to the first.
  bool descending = false;
  /// How often the host has waited for work of this stream that was not yet done.
  int waits = 0;
  /// The kernels that it has been given, where a call of a library counts as one.
  int kernels = 0;
  /// The calls by which the host gave them, where a graph is one.
  int submissions = 0;
  /// Kernels are only counted, and what is copied to the host is zeros. So a test can count those
  /// of a large network.
  bool is_dry = false;
  /// If it is set, the traced back end adds to it.
  Usage* usage = nullptr;
};

}  // namespace gradine::gpu::host_run
