#pragma once

#include <gradine/plan.h>

#include <algorithm>

#include "core/memory.h"

namespace gradine {

/// One kernel call that is made again and again, and planned anew only if its tensors' specs
/// change. All other arguments must stay the same.
class CachedPlan {
 public:
  /// Returns the scratch that it ran in.
  std::shared_ptr<std::byte> run(std::string_view op, const std::any& options,
                                 std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                                 const Context& context, bool accumulates = false) {
    if (!plan_ || !std::ranges::equal(inputs, inputs_, {}, &Tensor::spec) ||
        !std::ranges::equal(outputs, plan_->outputs(), {}, &Tensor::spec)) {
      plan_.reset();
      inputs_.assign(inputs.begin(), inputs.end());
      Problem problem{std::string(op), inputs_, {outputs.begin(), outputs.end()}, options};
      problem.outputs[0].accumulate = accumulates;
      plan_.emplace(problem, context);
      scratch_ = scratch_bytes() <= kMostKept ? new_scratch(context) : nullptr;
    }
    std::shared_ptr<std::byte> scratch = scratch_ ? scratch_ : new_scratch(context);
    plan_->run(inputs, outputs, {scratch.get(), plan_->scratch_bytes()});
    return scratch;
  }

  /// Of the last run.
  Index scratch_bytes() const { return static_cast<Index>(plan_->scratch_bytes()); }

 private:
  /// Larger scratch comes from the allocator's cache at each run.
  static constexpr Index kMostKept = 1 << 16;

  std::shared_ptr<std::byte> new_scratch(const Context& context) const {
    return allocate(scratch_bytes(), context, plan_->device());
  }

  std::shared_ptr<std::byte> scratch_;
  std::vector<Spec> inputs_;
  std::optional<Plan> plan_;
};

}  // namespace gradine
