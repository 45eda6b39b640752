// Finds a network's last layer, and gives it another number of outputs.
#include <cmath>

#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

/// The classifier, and what lies between it and the output.
struct Head {
  /// The classifier comes last.
  std::vector<int> nodes;
  /// Positions in `Network::weights`.
  std::size_t weight = 0;
  std::optional<std::size_t> bias;
  /// The axis of the weights that has the classes.
  int axis = 0;
};

std::unordered_map<std::string, int> nodes_by_output(const proto::GraphProto& graph) {
  std::unordered_map<std::string, int> makers;
  for (int i = 0; i < graph.node_size(); ++i) makers[graph.node(i).output(0)] = i;
  return makers;
}

void expect_head(bool holds, std::string_view otherwise) {
  expect<Unsupported>(holds, "it has no classifier that can be replaced: {}", otherwise);
}

/// From the first output back to a Gemm, a MatMul or a Conv.
std::vector<int> way_back(const Network& network) {
  const auto makers = nodes_by_output(network.graph());
  std::vector<int> nodes;
  for (std::string value = network.graph().output(0).name();;) {
    expect_head(makers.contains(value), "no Gemm, MatMul or Conv leads to its output");
    const proto::NodeProto& node = network.graph().node(nodes.emplace_back(makers.at(value)));
    const std::string& op = node.op_type();
    if (op == "Gemm" || op == "MatMul" || op == "Conv") return nodes;
    Names sources;
    for (const std::string& name : node.input()) {
      if (network.active.contains(name)) sources.insert(name);
    }
    expect_head(sources.size() == 1, describe(node) + " joins several branches");
    value = *sources.begin();
  }
}

Head head_of(const Network& network) {
  Head head{way_back(network), 0, {}, 0};
  std::vector<std::size_t> owned;
  for (std::size_t i = 0; i < network.weights.size(); ++i) {
    const int owner = network.weights[i].node;
    if (!std::ranges::binary_search(head.nodes, owner, std::greater())) continue;
    const proto::NodeProto& node = network.graph().node(owner);
    expect_head(owner == head.nodes.back() || node.op_type() == "Add",
                describe(node) + " has weights of its own");
    owned.push_back(i);
  }
  const proto::NodeProto& node = network.graph().node(head.nodes.back());
  expect_head(
      !owned.empty() && owned.size() <= 2 && network.weights[owned[0]].node == head.nodes.back(),
      describe(node) + " does not have one weight and at most one bias");
  head.weight = owned[0];
  if (owned.size() == 2) head.bias = owned[1];

  const Weight& weight = network.weights[head.weight];
  const int rank = weight.var.spec().rank();
  const bool is_conv = node.op_type() == "Conv";
  const auto makers = nodes_by_output(network.graph());
  const auto maker = makers.find(input_name(node, 1));
  const bool is_transposed = !is_conv && maker != makers.end() &&
                             network.graph().node(maker->second).op_type() == "Transpose";
  expect_head((is_transposed || input_name(node, 1) == weight.name) &&
                  (is_conv ? rank > 2 && integer_attribute(node, "group", 1) == 1 : rank == 2),
              describe(node) + " has weights that are computed or in groups");
  const bool classes_first =
      is_conv || (integer_attribute(node, "transB", 0) != 0) != is_transposed;
  head.axis = classes_first ? 0 : 1;
  return head;
}

void redraw(Network& network, Weight& weight, const Tensor& values) {
  weight.var = parameter(values);
  weight.frozen = false;
  auto& tensors = *network.model.mutable_graph()->mutable_initializer();
  std::ranges::find(tensors, weight.name, &proto::TensorProto::name)
      ->mutable_dims()
      ->Assign(values.shape().begin(), values.shape().end());
}

using Literals = std::unordered_map<std::string, const proto::TensorProto*>;

/// The tensors that are written out, by the names of their values.
Literals literals_of(const proto::GraphProto& graph) {
  Literals literals;
  for (const proto::TensorProto& tensor : graph.initializer()) literals[tensor.name()] = &tensor;
  for (const proto::NodeProto& node : graph.node()) {
    if (node.op_type() != "Constant") continue;
    const auto* value = find_attribute(node, "value", proto::AttributeProto::TENSOR);
    if (value != nullptr) literals[node.output(0)] = &value->t();
  }
  return literals;
}

/// A Reshape after the classifier may have the old number of classes written into its shape.
void mend_reshapes(proto::GraphProto& graph, const Names& changed, Index old, Index classes) {
  const Literals literals = literals_of(graph);
  Names taken = value_names(graph);
  for (proto::NodeProto& node : *graph.mutable_node()) {
    if (node.op_type() != "Reshape" || !changed.contains(node.output(0))) continue;
    const auto literal = literals.find(input_name(node, 1));
    if (literal == literals.end() || literal->second->data_type() != proto::TensorProto::INT64)
      continue;
    const Tensor given = decode(*literal->second, DType::f32);
    Shape shape(std::span(given.data<Index>(), given.count()));
    if (shape.size() < 2 || shape[1] != old) continue;
    shape[1] = classes;
    proto::TensorProto& mended = *graph.add_initializer();
    mended.set_name(fresh_name(node.input(1), taken));
    encode(known_integers({shape.begin(), shape.end()}), mended);
    node.set_input(1, mended.name());
  }
}

/// Brings the shapes that the file states into line.
void mend_shapes(Network& network, const Head& head, Index old, Index classes) {
  proto::GraphProto& graph = *network.model.mutable_graph();
  Names changed{network.weights[head.weight].name};
  if (head.bias) changed.insert(network.weights[*head.bias].name);
  const auto is_changed = [&](const std::string& name) { return changed.contains(name); };
  for (const proto::NodeProto& node : graph.node()) {
    if (std::ranges::none_of(node.input(), is_changed)) continue;
    changed.insert(node.output().begin(), node.output().end());
    changed.erase("");
  }
  mend_reshapes(graph, changed, old, classes);
  remove_where(*graph.mutable_value_info(), [&](auto& info) { return is_changed(info.name()); });
  for (proto::ValueInfoProto& output : *graph.mutable_output()) {
    if (!is_changed(output.name()) || !output.type().tensor_type().has_shape()) continue;
    auto& axes = *output.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim();
    // A Conv has its classes on axis 1, and the others on the last.
    const bool is_conv = graph.node(head.nodes.back()).op_type() == "Conv";
    if (axes.size() >= 2) axes[is_conv ? 1 : axes.size() - 1].set_dim_value(classes);
  }
}

}  // namespace

Classifier find_classifier(const Network& network) {
  const Head head = head_of(network);
  return {head.nodes.back(), network.weights[head.weight].var.shape()[head.axis], head.weight,
          head.bias};
}

Network with_classifier(Network network, Index classes, std::uint64_t seed) {
  expect(classes >= 1 && classes <= kMaxExtent, "the number of classes is {}, expected 1 to {}",
         classes, kMaxExtent);
  const Head head = head_of(network);
  Shape shape = network.weights[head.weight].var.shape();
  const Index old = std::exchange(shape[head.axis], classes);
  const double bound = 1 / std::sqrt(std::max<Index>(shape.product() / classes, 1));
  nn::Initializer init(seed, network.dtype);
  redraw(network, network.weights[head.weight], init.uniform(shape, bound));
  if (head.bias) {
    Shape bias = network.weights[*head.bias].var.shape();
    Index* const axis = std::ranges::find(bias, old);
    if (axis != bias.end()) *axis = classes;
    redraw(network, network.weights[*head.bias], init.uniform(bias, bound));
  }
  mend_shapes(network, head, old, classes);
  try_out(network);
  return network;
}

}  // namespace gradine::io::onnx
