// Puts a linear classifier on a network's features, in the place of its first output.
#include <cmath>

#include "io/onnx/graph_writer.h"
#include "io/onnx/head.h"

namespace gradine::io::onnx {
namespace {

/// Appends nodes to a network, each of which reads the one before.
class Extension {
 public:
  Extension(Network& network, std::string start)
      : network_(network), taken_(all_names(network.graph())), last_(std::move(start)) {
    for (const Site& site : network.sites) taken_.insert(site.name);
  }

  proto::NodeProto& add(std::string_view op, const std::string& name) {
    proto::NodeProto& node = *graph().add_node();
    node.set_op_type(std::string(op));
    node.set_name(fresh_name(name, taken_));
    node.add_input(last_);
    node.add_output(last_ = fresh_name(name + ".output", taken_));
    network_.active.insert(last_);
    network_.sites.push_back({node.name()});
    return node;
  }

  /// As the next input of the latest node. `onnx_type` is 0 if the file declares none.
  void add_weight(const std::string& role, const Tensor& values, int onnx_type) {
    proto::NodeProto& node = *graph().mutable_node()->rbegin();
    proto::TensorProto& tensor = *graph().add_initializer();
    tensor.set_name(fresh_name(node.name() + "." + role, taken_));
    tensor.set_data_type(onnx_type != 0 ? onnx_type : to_onnx_type(values.dtype()));
    tensor.mutable_dims()->Assign(values.shape().begin(), values.shape().end());
    node.add_input(tensor.name());
    network_.weights.push_back({tensor.name(), parameter(values), graph().node_size() - 1});
  }

  /// The latest result becomes the first output, under the name that this had.
  void finish(Index classes) {
    proto::ValueInfoProto& output = *graph().mutable_output(0);
    const std::string former = fresh_name(output.name() + ".features", taken_);
    for (proto::NodeProto& node : *graph().mutable_node()) {
      std::ranges::replace(*node.mutable_input(), output.name(), former);
      std::ranges::replace(*node.mutable_output(), output.name(), former);
    }
    network_.active.insert(former);
    graph().mutable_node()->rbegin()->set_output(0, output.name());
    remove_where(*graph().mutable_value_info(),
                 [&](const auto& value) { return value.name() == output.name(); });
    auto& shape = *output.mutable_type()->mutable_tensor_type()->mutable_shape();
    shape.clear_dim();
    *shape.add_dim() = graph().input(0).type().tensor_type().shape().dim(0);
    shape.add_dim()->set_dim_value(classes);
  }

 private:
  proto::GraphProto& graph() { return *network_.model.mutable_graph(); }

  Network& network_;
  Names taken_;
  std::string last_;
};

/// True for tokens [N, T, C], and for a feature map whose axes 1 and 2 look most like H and W.
bool has_channels_last(const Shape& features) {
  const auto unlikeness = [&](int axis) {
    return std::abs(std::log(static_cast<double>(features[axis]) / features[axis + 1]));
  };
  return features.size() == 3 || (features.size() == 4 && unlikeness(1) < unlikeness(2));
}

/// Drops the nodes that no output needs, with their sites and their weights.
void drop_unused(Network& network) {
  std::vector<std::string> results;
  for (const proto::NodeProto& node : network.graph().node()) results.push_back(node.output(0));
  prune(*network.model.mutable_graph());
  const Links links(network.graph());
  std::vector<Site> sites;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (links.maker(results[i]) >= 0) sites.push_back(network.sites[i]);
  }
  network.sites = std::move(sites);
  std::erase_if(network.weights, [&](auto& weight) { return links.uses(weight.name).empty(); });
  for (Weight& weight : network.weights) {
    weight.node = links.maker(results[weight.node]);
    if (weight.node < 0) weight.node = links.uses(weight.name)[0].node;
  }
}

}  // namespace

Network with_linear_head(const Network& network, const std::string& features, Index classes,
                         const std::vector<Var>& inputs, std::uint64_t seed) {
  Network extended = network;
  // For a moment the features are an output, which gives their shape.
  auto& outputs = *extended.model.mutable_graph()->mutable_output();
  outputs.Add()->set_name(features);
  const Shape shape = translate(extended, inputs, false).outputs.back().shape();
  outputs.RemoveLast();
  expect<Unsupported>(shape.size() >= 2 && shape.product() > 0 && shape[0] == inputs[0].shape()[0],
                      "it gives features of shape {}, on which no classifier can be put",
                      to_string(shape));

  Extension extension(extended, features);
  const bool is_last = has_channels_last(shape) && shape.back() > 1;
  if (is_last) {
    Integers order = counting(shape.size());
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
    set_attribute(extension.add("Transpose", "classifier.channels"), {"perm", order});
  }
  if (shape.size() > 2) {
    extension.add("GlobalAveragePool", "classifier.pool");
    extension.add("Flatten", "classifier.flatten");
  }
  set_attribute(extension.add("Gemm", "classifier"), {"transB", Index{1}});
  const Index width = is_last ? shape.back() : shape[1];
  const int type = extended.graph().output(0).type().tensor_type().elem_type();
  nn::Initializer init(seed, extended.dtype);
  extension.add_weight("weight", init.uniform({classes, width}, 1 / std::sqrt(width)), type);
  extension.add_weight("bias", init.uniform({classes}, 1 / std::sqrt(width)), type);
  if (final_activation(network) != FinalActivation::none) {
    extension.add(classes > 1 ? "Softmax" : "Sigmoid", "classifier.probabilities");
  }
  extension.finish(classes);
  drop_unused(extended);
  return extended;
}

}  // namespace gradine::io::onnx
