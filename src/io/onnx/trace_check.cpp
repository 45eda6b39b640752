// An ONNX model computes each example alone, which a layer need not. So a traced one is compared
// with its layer on a small batch.
#include <cmath>

#include "io/onnx/network.h"

namespace gradine::io::onnx {
namespace {

constexpr Index kTrialBatch = 3;

/// Between 0 and 1, which suits any function. Each example has another range, so that mixing shows.
Var trial_batch(const Shape& example, DType dtype) {
  Shape shape{kTrialBatch};
  for (const Index extent : example) shape.push_back(extent);
  Var x = input(shape, dtype);
  const Index size = example.product();
  for (Index i = 0; double& value : x.write<double>()) {
    const Index number = i / size;
    value = (number + 1.0) / kTrialBatch * (0.5 + 0.45 * std::sin(static_cast<double>(++i)));
  }
  return x;
}

bool agree(const Var& got, const Var& expected) {
  if (got.shape() != expected.shape()) return false;
  const std::span<const double> values = got.read<double>();
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; const double truth : expected.read<double>()) {
    const double value = values[i++];
    if (!std::isfinite(value) || !std::isfinite(truth)) continue;
    error += (value - truth) * (value - truth);
    size += truth * truth;
  }
  // Far above the rounding errors of a deep network, even if its 16-bit casts are left out.
  constexpr double kTolerance = 0.03;
  return error <= kTolerance * kTolerance * size;
}

}  // namespace

void check_trace(const nn::Layer& layer, const Network& traced, const Shape& example) {
  const Var x = trial_batch(example, traced.dtype);
  Var expected;
  try {
    expected = layer(x);
    expected.storage();
  } catch (const InvalidArgument&) {
    return;  // It takes no such batch, as where its boxes name more images.
  }
  expect<Unsupported>(agree(translate(traced, {x}, false).outputs[0], expected),
                      "it works across the batch, and ONNX's model takes each example alone");
}

}  // namespace gradine::io::onnx
