// From the graph's nodes to expressions.
#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

/// f32 and f64 data take the type of the weights. 16-bit data stays as it is.
Var as_input(const Var& x, const proto::ValueInfoProto& declared, DType reals) {
  expect(static_cast<bool>(x), "the input '{}' is an empty Var", excerpt(declared.name()));
  if (const std::optional<Shape> shape = declared_shape(declared)) {
    expect(x.shape().size() == shape->size(),
           "the input '{}' has shape {}, expected {} axes as in {}", excerpt(declared.name()),
           to_string(x.shape()), shape->size(), to_string(*shape));
  }
  const bool is_wide = x.dtype() == DType::f32 || x.dtype() == DType::f64;
  return is_wide && x.dtype() != reals ? cast(x, reals) : x;
}

Batch batch_of(const proto::GraphProto& graph, const Shape& given) {
  if (given.empty() || given[0] == 0) return {.leads = false};
  const std::optional<Shape> declared = declared_shape(graph.input(0));
  // Among several inputs, nothing says which of them have a batch.
  const bool is_fixed = graph.input_size() == 1 && declared && (*declared)[0] > 0;
  return {is_fixed ? (*declared)[0] : given[0], given[0]};
}

class Translator {
 public:
  Translator(const Network& network, const std::vector<Var>& inputs, bool training)
      : around_{network, batch_, known_, training} {
    const proto::GraphProto& graph = network.graph();
    expect(std::ssize(inputs) == graph.input_size(), "it takes {} inputs, got {}",
           graph.input_size(), inputs.size());
    for (int i = 0; i < graph.input_size(); ++i) {
      values_[graph.input(i).name()] = as_input(inputs[i], graph.input(i), network.dtype);
    }
    batch_ = batch_of(graph, inputs[0].shape());
    for (const Weight& weight : network.weights) values_[weight.name] = weight.var;
    for (const proto::TensorProto& tensor : graph.initializer()) {
      if (!values_.contains(tensor.name())) values_[tensor.name()] = decode(tensor, network.dtype);
    }
  }

  /// Returns the first result.
  Var run(int index) {
    const proto::NodeProto& node = around_.network.graph().node(index);
    std::vector<Value*> inputs;
    for (const std::string& name : node.input()) {
      inputs.push_back(name.empty() ? nullptr : &value(name));
    }
    std::vector<Value> results = folded(index, inputs);
    if (results.empty()) results = built(Node(around_, index, inputs, false));
    for (int i = 0; i < std::min<Index>(node.output_size(), std::ssize(results)); ++i) {
      to_shape(results[i].spec().shape());
      values_[node.output(i)] = results[i];
    }
    return around_.network.is_active(node) ? results[0].var : Var();
  }

  Value& value(const std::string& name) {
    const auto found = values_.find(name);
    if (found != values_.end()) return found->second;
    refuse<Unsupported>("it needs '{}', an optional output that is not supported", excerpt(name));
  }

 private:
  static std::vector<Value> built(Node node) {
    const Value first = importer_of(node.message()).build(node);
    const std::string& op = node.message().op_type();
    // These two pass on what the file holds.
    if (first.known && op != "Constant" && op != "Identity") node.spend(first.known.count());
    node.further.insert(node.further.begin(), first);
    return std::move(node.further);
  }

  /// The results as known tensors, or none if they are not to be known.
  std::vector<Value> folded(int index, const std::vector<Value*>& inputs) {
    const proto::NodeProto& node = around_.network.graph().node(index);
    if (!importer_of(node).folds) return {};
    for (int i = 0; i < node.input_size(); ++i) {
      if (inputs[i] == nullptr || slot_of(node, i) == Slot::spec) continue;
      if (!inputs[i]->known || inputs[i]->known.count() > kMaxKnown) return {};
    }
    // Whatever the caller's device and precision are, shapes are exact and on the CPU.
    const Scope scope({.threads = 1});
    const Node folding(around_, index, inputs, true);
    std::vector<Value> results = built(folding);
    for (Value& result : results) {
      if (result.spec().count() > kMaxKnown) return {};
      if (result.known) continue;
      folding.spend(result.spec().count());
      result = result.var.storage();
    }
    return results;
  }

  Batch batch_;
  Index known_ = 0;
  Node::Surroundings around_;
  std::unordered_map<std::string, Value> values_;
};

}  // namespace

Translated translate(const Network& network, const std::vector<Var>& inputs, bool training) {
  Translator translator(network, inputs, training);
  Translated translated;
  for (int i = 0; i < network.graph().node_size(); ++i) {
    translated.results.push_back(
        within(describe(network.graph().node(i)), [&] { return translator.run(i); }));
  }
  for (const proto::ValueInfoProto& output : network.graph().output()) {
    translated.outputs.push_back(translator.value(output.name()).expression());
  }
  return translated;
}

}  // namespace gradine::io::onnx
