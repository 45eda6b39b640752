#include "c/call.h"

#include <gradine/plan.h>

#include "c/tensor.h"

namespace gradine::c {
namespace {

/// Does `step`, and has its complaints start with the operator's name as a plan's do.
template <class Step>
void in_name_of(std::string_view op, const Step& step) {
  try {
    step();
  } catch (const InvalidArgument& error) {
    fail("{}: {}", op, error.what());
  } catch (const Unsupported& error) {
    fail<Unsupported>("{}: {}", op, error.what());
  }
}

std::vector<Tensor> inputs_of(const Call& call) {
  std::vector<Tensor> inputs;
  for (const gradine_tensor* input : call.inputs) {
    inputs.push_back(input != nullptr ? value_of(input, "an input") : Tensor());
  }
  return inputs;
}

Output output_of(const Call& call, const NamedOutput& output, bool accumulates) {
  if (output.tensor == nullptr) return {};
  require(std::ranges::count(call.outputs, output.tensor, &NamedOutput::tensor) == 1,
          "{} is also another output", output.name);
  if (accumulates) return accumulate(value_of(output.tensor, output.name));
  return output.tensor->value ? Output(output.tensor->value) : make();
}

std::vector<Output> outputs_of(const Call& call) {
  require(call.mode == GRADINE_ACCUMULATE || call.mode >> call.outputs.size() == 0,
          "mode is {}, which names an output after the last, {}", call.mode,
          std::rbegin(call.outputs)->name);
  std::vector<Output> outputs;
  for (const NamedOutput& output : call.outputs) {
    const bool accumulates = (call.mode & GRADINE_ACCUMULATE_OUTPUT(outputs.size())) != 0;
    outputs.push_back(output_of(call, output, accumulates));
  }
  return outputs;
}

/// The tensors for the plan to write: the caller's, and new ones for those that are deferred.
std::vector<Tensor> results_of(const Call& call, const Plan& plan, const Context& context) {
  std::vector<Tensor> results;
  for (const auto& [name, tensor] : call.outputs) {
    const Spec& spec = plan.outputs()[results.size()];
    if (tensor == nullptr) {
      require(!spec, "{}: {} is null", call.op, name);
      results.emplace_back();
    } else {
      results.push_back(tensor->value ? tensor->value : Tensor::empty(spec, context));
    }
  }
  return results;
}

}  // namespace

gradine_status run(const Call& call, const ReadOptions& options,
                   const gradine_context* context) noexcept {
  return guarded([&] {
    std::vector<Tensor> inputs;
    Problem problem{.op = std::string(call.op)};
    Context settings;
    in_name_of(call.op, [&] {
      inputs = inputs_of(call);
      problem.inputs.assign(inputs.begin(), inputs.end());
      problem.outputs = outputs_of(call);
      if (options) problem.options = options();
      settings = to_context(context);
    });

    const Plan plan(problem, settings);
    const std::vector<Tensor> results = results_of(call, plan, settings);
    plan.run(inputs, results);

    for (std::size_t i = 0; i < results.size(); ++i) {
      gradine_tensor* const output = std::data(call.outputs)[i].tensor;
      if (output != nullptr && !output->value) *output = gradine_tensor(results[i]);
    }
  });
}

}  // namespace gradine::c
