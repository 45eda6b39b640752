#include "runtime/call.h"

#include "core/text.h"

namespace gradine {

std::vector<Tensor> call(const Family& family, std::string_view op, std::span<const Tensor> inputs,
                         std::vector<Output> outputs, std::any options, const Context& context) {
  const Problem problem{
      std::string(op), {inputs.begin(), inputs.end()}, std::move(outputs), std::move(options)};
  const Plan plan = plan_of(family.find(op), problem, context, {});

  std::vector<Tensor> results(plan.outputs().size());
  for (std::size_t i = 0; i < problem.outputs.size(); ++i) {
    results[i] = problem.outputs[i].tensor;
    require(results[i] || !problem.outputs[i].accumulate, "{}: accumulate needs a tensor to add to",
            op);
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!results[i] && plan.outputs()[i]) results[i] = Tensor::empty(plan.outputs()[i], context);
  }
  plan.run(inputs, results);
  return results;
}

}  // namespace gradine
