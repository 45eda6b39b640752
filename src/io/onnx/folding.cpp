// Constant folding. A node whose inputs are known is built again, on constants, and evaluated at
// once. Its result may become an extent, where the last bit counts. So reals are computed in f64
// and then rounded to the file's own type.
#include <cmath>

#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

/// The inputs whose values the node reads, or none unless all of them are known.
std::optional<std::vector<Tensor>> known_inputs(const Node& node) {
  std::vector<Tensor> inputs;
  for (int i = 0; i < node.input_count(); ++i) {
    if (!node.has(i) || slot_of(node.message(), i) == Slot::spec) continue;
    if (!node.value(i).known) return {};
    inputs.push_back(node.value(i).known);
  }
  return inputs;
}

/// A bound on the multiplications, beyond the work that the number of elements accounts for.
double products_of(const Node& node, Index largest) {
  switch (importer_of(node.message()).work) {
    case Work::quadratic: return std::pow(largest, 2);
    case Work::polynomial: return std::pow(largest, node.input_count());
    default: return 0;
  }
}

/// What is not folded stays an expression, which serves for all but shapes. So large results are
/// folded only while half of the budget is left for small ones.
bool is_affordable(const Node& node, const std::vector<Tensor>& inputs,
                   const std::vector<Value>& results) {
  constexpr Index kShapeSized = 1 << 12;
  constexpr double kMostProducts = 1 << 28;
  Node::Surroundings& around = node.surroundings();
  Index largest = 0;
  for (const Value& result : results) largest = std::max(largest, result.spec().count());
  if (largest > kShapeSized && around.known > kMaxKnownInAll / 2) return false;
  for (const Tensor& input : inputs) largest = std::max(largest, input.count());
  const double products = around.products + products_of(node, largest);
  if (largest > kMaxKnown || products > kMostProducts) return false;
  around.products = products;
  return true;
}

}  // namespace

std::vector<Value> built(Node node) {
  const Value first = importer_of(node.message()).build(node);
  node.expect_all_used();
  std::vector<Value> results = std::move(node.further);
  results.insert(results.begin(), first);
  results.resize(std::clamp<Index>(node.message().output_size(), 1, std::ssize(results)));
  if (!node.folding) return results;
  for (Value& result : results) {
    node.spend(result.spec().count());
    const Tensor values = result.var.storage();
    const DType dtype = is_floating(values.dtype()) ? node.file_reals : values.dtype();
    result = ops::reorder(values, Spec(values.shape(), dtype));
  }
  return results;
}

std::vector<Value> folded(Node node, std::vector<Value> results) {
  if (results[0].known || importer_of(node.message()).work == Work::random) return results;
  const std::optional<std::vector<Tensor>> inputs = known_inputs(node);
  if (!inputs || !is_affordable(node, *inputs, results)) return results;
  const auto real = std::ranges::find_if(*inputs, is_floating, &Tensor::dtype);
  if (real != inputs->end()) node.file_reals = real->dtype();
  node.folding = true;
  // Whatever the caller's device and precision are, shapes are exact and on the CPU.
  const Scope scope({.threads = 1});
  return built(node);
}

}  // namespace gradine::io::onnx
