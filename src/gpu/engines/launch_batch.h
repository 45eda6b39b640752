// Merges the launches of independent kernel calls, such as an optimiser's for each parameter.
#pragma once

#include <functional>
#include <span>

#include "core/device.h"

namespace gradine::gpu {

/// One launch of a plan's step.
struct Launch {
  const void* kernel;
  /// The kernel's `Batched` form, or null.
  const void* batched;
  std::span<const std::byte> arguments;
  Index blocks;
};

/// Holds launches back. `flush` then runs the first launch of every call, then the second of every
/// call and so on, with one launch for all that have the same kernel.
class LaunchBatch {
 public:
  /// The batch that is recording on this thread, or null.
  static LaunchBatch* recording();

  /// Holds back the launches of `call`, which must put no other work on a stream.
  void record(const std::function<void()>& call);
  void add(const Launch& launch);

  /// The calls so far were all for this GPU and the context's stream.
  void flush(Device device, const Context& context);
  /// Says that the flushes to come will likely repeat those since the last `rewind`. A merged
  /// launch that does so uploads nothing. Launches that were never flushed are dropped.
  void rewind() {
    groups_.clear();
    next_table_ = 0;
  }

 private:
  /// The launches of one kernel at one position in their calls.
  struct Group {
    int position;
    const void* kernel;
    const void* batched;
    std::vector<Index> blocks{};
    std::vector<std::byte> arguments{};
  };

  /// What a `LaunchTable` points at, and a copy on the host.
  struct Table {
    std::vector<std::byte> bytes;
    Tensor memory;
  };

  void run_merged(const Group& group, Device device, const Context& context);

  std::vector<Group> groups_;
  int position_ = 0;
  std::vector<Table> tables_;
  std::size_t next_table_ = 0;
};

}  // namespace gradine::gpu
