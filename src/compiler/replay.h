// Runs a program on a GPU as a graph of its launches, which the host enqueues with one call.
#pragma once

#include "compiler/ir.h"
#include "core/back_end.h"

namespace gradine::graph {

class Replay {
 public:
  /// It never captures.
  Replay() = default;
  /// `devices` are those of the calls. It captures only if they all use one stream of one GPU, and
  /// none has an observer, which must hear of each run, or an allocator, which a capture cannot
  /// see.
  Replay(const Ir& ir, const std::vector<Device>& devices);

  /// Enqueues what `enqueue` would, and returns true; or leaves that to the caller. The first run
  /// is always the caller's, so a program whose tensors move each time is never captured.
  bool run(const std::function<void()>& enqueue);
  /// Must be called when any address changes.
  void forget();

 private:
  /// The CPU if the program cannot be captured.
  Device device_ = Device::cpu;
  gpu::Stream stream_ = nullptr;
  bool has_run_ = false;
  std::unique_ptr<gpu::Graph> graph_;
};

}  // namespace gradine::graph
