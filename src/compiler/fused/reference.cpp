#include "ops/elementwise/reference.h"

#include <cmath>

#include "compiler/fused/cpu/conv.h"
#include "ops/conv/reference.h"
#include "ops/norm/ports.h"

namespace gradine::fused::reference {
namespace {

using gradine::reference::apply_formula;

/// The data as [images, channels, positions], and what belongs to each element's channel.
struct Channels {
  Index channel(Index i) const { return i / positions % x.shape[1]; }
  double of(NormalizeInput input, Index i, double otherwise = 0) const {
    return arrays.inputs[input] ? arrays.inputs[input][channel(i)] : otherwise;
  }
  double unit(Index i) const { return (x[i] - of(kMean, i)) * of(kInverseDeviation, i); }
  double normalized(Index i) const { return unit(i) * of(kScale, i, 1) + of(kBias, i); }

  const Arrays& arrays;
  const Array& x = arrays.inputs[kX];
  Index positions = part_of(x.shape, 2).product();
};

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
  namespace port = norm::forward;
  const auto& options = arrays.options<ConvAndOptions>();
  const Array& y = arrays.outputs[0];
  gradine::reference::conv_forward(shape, arrays.inputs[0], arrays.inputs[1], y);
  gradine::reference::add_bias(arrays.inputs[2], y);
  for (double& value : y.values) {
    if (!options.activation.name.empty()) value = apply_formula(options.activation, {value});
  }

  const Channels data{arrays, y};
  const auto count = static_cast<double>(y.shape[0] * data.positions);
  std::vector<double> mean(y.shape[1]);
  std::vector<double> squares(y.shape[1]);
  for (Index i = 0; i < y.count(); ++i) mean[data.channel(i)] += y[i] / count;
  for (Index i = 0; i < y.count(); ++i)
    squares[data.channel(i)] += std::pow(y[i] - mean[data.channel(i)], 2);
  for (Index c = 0; c < y.shape[1]; ++c) {
    const auto set = [&](std::size_t output, double value) {
      if (!arrays.outputs[output]) return;
      const std::optional<int> running = arrays.signature.op->outputs[output].advances;
      arrays.outputs[output][c] =
          running ? std::lerp(arrays.inputs[*running][c], value, options.momentum) : value;
    };
    set(port::kMean, mean[c]);
    set(port::kInverseDeviation, 1 / std::sqrt(squares[c] / count + options.epsilon));
    set(port::kNextMean, mean[c]);
    set(port::kNextVariance, squares[c] / (count - 1));
  }
}

void normalize(const Arrays& arrays) {
  const Channels data{arrays};
  const Formula& activation = arrays.options<NormalizeOptions>().activation;
  for (Index i = 0; i < data.x.count(); ++i) {
    const double z = data.normalized(i) + (arrays.inputs[kOther] ? arrays.inputs[kOther][i] : 0);
    arrays.outputs[0][i] = activation.name.empty() ? z : apply_formula(activation, {z});
  }
}

void normalize_backward(const Arrays& arrays) {
  const Channels data{arrays};
  const auto& [activation, training] = arrays.options<NormalizeOptions>();
  const Index channels = data.x.shape[1];
  std::vector<double> dz(data.x.count());
  std::vector<double> dscale(channels);
  std::vector<double> dbias(channels);
  const Formula gate = gradient_of(activation);
  for (Index i = 0; i < data.x.count(); ++i) {
    dz[i] = apply_formula(gate, {data.normalized(i), arrays.inputs[kOther][i]});
    dscale[data.channel(i)] += dz[i] * data.unit(i);
    dbias[data.channel(i)] += dz[i];
  }
  const auto count = static_cast<double>(data.x.shape[0] * data.positions);
  for (Index i = 0; i < arrays.outputs[0].count(); ++i) {
    const Index c = data.channel(i);
    const double through_statistics = training ? (dbias[c] + data.unit(i) * dscale[c]) / count : 0;
    arrays.outputs[0][i] =
        (dz[i] - through_statistics) * data.of(kScale, i, 1) * data.of(kInverseDeviation, i);
  }
  if (arrays.outputs[1]) std::ranges::copy(dscale, arrays.outputs[1].values.begin());
  if (arrays.outputs[2]) std::ranges::copy(dbias, arrays.outputs[2].values.begin());
}

}  // namespace gradine::fused::reference
