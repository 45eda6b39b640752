#include "io/onnx/translator.h"

namespace gradine::io::onnx {
namespace {

std::vector<Value> built(Node& node, Value (*build)(Node&)) {
  const Value first = build(node);
  node.expect_all_used();
  const std::string& op = node.message().op_type();
  // These two pass on what the file holds.
  if (first.known && op != "Constant" && op != "Identity") node.spend(first.known.count());
  node.further.insert(node.further.begin(), first);
  return std::move(node.further);
}

bool has_small_known_inputs(const Node& node) {
  for (int i = 0; i < node.input_count(); ++i) {
    if (!node.has(i) || slot_of(node.message(), i) == Slot::spec) continue;
    if (!node.value(i).known || node.value(i).known.count() > kMaxKnown) return false;
  }
  return true;
}

/// Whether the node is arithmetic that is done at once. That on integers cannot be done later.
bool is_known_arithmetic(const Node& node) {
  if (!is_foldable(node.message())) return false;
  if (node.holds_integers(0)) return true;
  if (!has_small_known_inputs(node)) return false;
  if (node.message().op_type().starts_with("Reduce")) return true;
  Shape shape;
  for (int i = 0; i < node.input_count(); ++i) {
    if (node.has(i)) shape = common_shape(shape, node.shape(i));
  }
  return shape.product() <= kMaxKnown;
}

/// The results as known tensors, or none if they are not to be known.
std::vector<Value> known_results(Node node) {
  const Importer& importer = importer_of(node.message());
  const bool is_arithmetic = is_known_arithmetic(node);
  if (!is_arithmetic && !(importer.folds && has_small_known_inputs(node))) return {};
  // Whatever the caller's device and precision are, shapes are exact and on the CPU.
  const Scope scope({.threads = 1});
  node.folding = true;
  std::vector<Value> results = built(node, is_arithmetic ? folded : importer.build);
  for (Value& result : results) {
    if (result.spec().count() > kMaxKnown) return {};
    if (result.known) continue;
    node.spend(result.spec().count());
    result = result.var.storage();
  }
  return results;
}

}  // namespace

Translator::Translator(const Network& network, const proto::GraphProto& graph,
                       const std::vector<Var>& inputs, bool training)
    : around_{network, training} {
  for (int i = 0; i < graph.input_size(); ++i) define(graph.input(i).name(), inputs[i]);
  for (const Weight& weight : network.weights) values_[weight.name] = weight.var;
  for (const proto::TensorProto& tensor : graph.initializer()) {
    if (!has(tensor.name())) values_[tensor.name()] = decode(tensor);
  }
}

void Translator::run(const proto::NodeProto& node, const Site* site) {
  within(describe(node), [&] {
    Node translated = view(node, site);
    std::vector<Value> results = known_results(translated);
    if (results.empty()) results = built(translated, importer_of(node).build);
    const bool is_active = translated.is_active();
    for (int i = 0; i < std::min<Index>(node.output_size(), std::ssize(results)); ++i) {
      to_shape(results[i].spec().shape());
      (values_[node.output(i)] = results[i]).active = is_active;
    }
  });
}

Node Translator::view(const proto::NodeProto& node, const Site* site) {
  std::vector<Value*> inputs;
  for (const std::string& name : node.input()) {
    inputs.push_back(name.empty() ? nullptr : &value(name));
  }
  return {around_, node, site, std::move(inputs)};
}

Value& Translator::value(const std::string& name) {
  const auto found = values_.find(name);
  if (found != values_.end()) return found->second;
  refuse<Unsupported>("it needs '{}', an optional output that is not supported", excerpt(name));
}

}  // namespace gradine::io::onnx
