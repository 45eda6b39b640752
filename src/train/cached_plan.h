#pragma once

#include <gradine/plan.h>

#include <algorithm>

namespace gradine {

/// One kernel call that is made again and again, and planned anew only if its tensors' specs
/// change. The operator, the options and the context must stay the same.
class CachedPlan {
 public:
  void run(std::string_view op, const std::any& options, std::span<const Tensor> inputs,
           std::span<const Tensor> outputs, const Context& context) {
    if (!plan_ || !std::ranges::equal(inputs, inputs_, {}, &Tensor::spec) ||
        !std::ranges::equal(outputs, plan_->outputs(), {}, &Tensor::spec)) {
      plan_.reset();
      inputs_.assign(inputs.begin(), inputs.end());
      plan_.emplace(Problem{std::string(op), inputs_, {outputs.begin(), outputs.end()}, options},
                    context);
    }
    plan_->run(inputs, outputs);
  }

 private:
  std::vector<Spec> inputs_;
  std::optional<Plan> plan_;
};

}  // namespace gradine
