#pragma once

#include "gpu/engines/launch_batch.h"
#include "runtime/cached_plan.h"

namespace gradine {

/// Kernel calls of which none reads what another writes, such as one for each parameter. The CPU
/// runs each at once. A GPU runs them together, in a few launches.
class CallBatch {
 public:
  /// `add_calls` calls `add`. All of those have been enqueued when this returns or throws.
  void run(const Context& context, const auto& add_calls) {
    context_ = &context;
    launches_.rewind();
    try {
      add_calls();
    } catch (...) {
      flush();
      throw;
    }
    flush();
  }

  /// As `CachedPlan::run`, for an operator that calls no vendor's library.
  void add(CachedPlan& plan, std::string_view op, const std::any& options,
           std::span<const Tensor> inputs, std::span<const Tensor> outputs,
           bool accumulates = false);
  /// Enqueues the calls so far. This must precede any other work that changes their inputs.
  void flush();

  /// Within `run`.
  const Context& context() const { return *context_; }

 private:
  /// Calls that are held back cannot share their scratch, so this bounds it.
  static constexpr Index kMostScratch = 64 << 20;

  const Context* context_ = nullptr;
  gpu::LaunchBatch launches_;
  Device device_ = Device::cpu;
  std::vector<std::shared_ptr<std::byte>> scratch_;
  Index scratch_bytes_ = 0;
};

}  // namespace gradine
