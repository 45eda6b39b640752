#include "ops/elementwise/reference.h"

#include "compiler/fused/fused.h"
#include "core/element.h"
#include "ops/conv/reference.h"
#include "ops/norm/ports.h"

namespace gradine::fused::reference {
namespace {

using gradine::reference::apply_formula;

/// Element `i` of x, after the norm and before the addend.
double normalized(const Arrays& arrays, Index i) {
  const Array& x = arrays.inputs[kX];
  const Index channel = unravel(i, x.shape)[1];
  const auto of = [&](NormalizeInput input, double otherwise = 0) {
    return arrays.inputs[input] ? arrays.inputs[input][channel] : otherwise;
  };
  return (x[i] - of(kMean)) * of(kInverseDeviation) * of(kScale, 1) + of(kBias);
}

/// Runs the reference of "batch_norm" or of its gradient.
void run_norm(std::string_view op, const BatchNormOptions& options, std::vector<Array> inputs,
              std::vector<Array> outputs) {
  Signature signature;
  signature.any_options = options;
  Arrays arrays(signature);
  arrays.inputs = std::move(inputs);
  arrays.outputs = std::move(outputs);
  find_operator(op).reference(arrays);
}

}  // namespace

void chain(const Arrays& arrays) {
  for_each_index(arrays.outputs[0].shape, [&](const Dims& index) {
    double& result = arrays.outputs[0].at(index);
    for (const auto& [formula, operands] : arrays.options<ChainOptions>().stages) {
      std::vector<double> arguments;
      for (const Index i : operands) {
        arguments.push_back(i == Stage::kPrevious ? result : arrays.inputs[i].broadcast_at(index));
      }
      result = apply_formula(formula, arguments);
    }
  });
}

void conv_and(const Arrays& arrays, const ConvShape& shape) {
  using norm::forward::kRunningMean, norm::forward::kRunningVariance;
  const auto& options = arrays.options<ConvAndOptions>();
  const Array& y = arrays.outputs[0];
  const DType stored = arrays.signature.outputs[0].dtype();
  gradine::reference::conv_forward(shape, arrays.inputs[0], arrays.inputs[1], y);
  gradine::reference::add_bias(arrays.inputs[2], y);
  for (double& value : y.values) {
    if (!options.activation.name.empty()) value = apply_formula(options.activation, {value});
    // The statistics are those of the values as they are stored.
    if (stored == DType::f16) value = to_double(from_double<Half>(value));
    if (stored == DType::bf16) value = to_double(from_double<BFloat16>(value));
  }

  std::vector<Array> statistics = arrays.outputs;
  statistics[0] = {};
  run_norm("batch_norm", {true, options.momentum, options.epsilon},
           {y, {}, {}, arrays.inputs[kRunningMean], arrays.inputs[kRunningVariance]}, statistics);
}

void normalize(const Arrays& arrays) {
  const Formula& activation = arrays.options<NormalizeOptions>().activation;
  for (Index i = 0; i < arrays.inputs[kX].count(); ++i) {
    const double z = normalized(arrays, i) + (arrays.inputs[kOther] ? arrays.inputs[kOther][i] : 0);
    arrays.outputs[0][i] = activation.name.empty() ? z : apply_formula(activation, {z});
  }
}

void normalize_backward(const Arrays& arrays) {
  const auto& [activation, training] = arrays.options<NormalizeOptions>();
  const Formula gate = gradient_of(activation);
  std::vector<Array> inputs = arrays.inputs;
  std::vector<double> dz(inputs[kX].count());
  for (Index i = 0; i < inputs[kX].count(); ++i) {
    dz[i] = apply_formula(gate, {normalized(arrays, i), inputs[kOther][i]});
  }
  inputs[kOther].values = dz;
  run_norm("batch_norm_backward", {.training = training}, inputs, arrays.outputs);
}

}  // namespace gradine::fused::reference
