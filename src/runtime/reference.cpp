#include "runtime/reference.h"

#include "core/element.h"

namespace gradine {
namespace {

thread_local Index times_run = 0;

}  // namespace

double& Array::broadcast_at(const Dims& index) const {
  Dims own = part_of(index, index.size() - shape.size());
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) own[axis] = 0;
  }
  return at(own);
}

Arrays::Arrays(const Signature& problem) : signature(problem) {
  const auto make = [&](const Spec& spec) {
    return Array{spec.shape(), storage_.emplace_back(spec.count()), static_cast<bool>(spec)};
  };
  for (const Spec& spec : signature.inputs) inputs.push_back(make(spec));
  for (const Spec& spec : signature.outputs) outputs.push_back(make(spec));
}

void run_reference(const Signature& signature, std::span<const Tensor> inputs,
                   std::span<const Tensor> outputs) {
  ++times_run;
  const Arrays arrays(signature);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) read_values(inputs[i], inputs[i].data(), arrays.inputs[i].values.data());
  }
  signature.op->reference(arrays);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i]) continue;
    const Array& result = arrays.outputs[i];
    if (signature.accumulates[i]) {
      const std::vector<double> before = outputs[i].values();
      for (Index j = 0; j < result.count(); ++j) result[j] += before[j];
    }
    write_values(outputs[i], result.values.data(), outputs[i].mutable_data());
  }
}

Index reference_runs() { return times_run; }

}  // namespace gradine
