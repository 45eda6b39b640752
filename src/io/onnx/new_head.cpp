// Gives a network other classes: by other rows in its head's weights, or else by a new head.
#include <cmath>

#include "io/onnx/head.h"

namespace gradine::io::onnx {
namespace {

bool has_rows(const proto::NodeProto& node) {
  return is_product(node) || node.op_type() == "ConvTranspose";
}

Shape output_shape(const Network& network, const std::vector<Var>& inputs) {
  return translate(network, inputs, false).outputs[0].shape();
}

/// `fresh`, with the slices along `axis` that `rows` picks from `old`.
Tensor with_rows_of(const Tensor& fresh, const Var& old, int axis, const Integers& rows) {
  const Shape shape = old.shape();
  const Index inner = Shape(std::span(shape).subspan(axis + 1)).product();
  const std::span<const double> from = old.read<double>();
  std::vector<double> values = fresh.values();
  for (Index slice = 0; slice * inner < std::ssize(values); ++slice) {
    const auto [outer, row] = std::div(slice, std::ssize(rows));
    if (rows[row] < 0) continue;
    std::copy_n(&from[(outer * shape[axis] + rows[row]) * inner], inner, &values[slice * inner]);
  }
  return Tensor::from_values(fresh.spec(), values);
}

/// New values for an input of a node, as `nn::Linear` and `nn::BatchNorm` start.
Tensor initial_values(nn::Initializer& init, const Shape& shape, double bound,
                      const proto::NodeProto& node, int position) {
  if (has_rows(node) || node.op_type() == "Add") return init.uniform(shape, bound);
  const bool shifts = node.op_type() == "Sub" || position == 2 || position == 3;
  return init.filled(shape, shifts ? 0 : 1);
}

/// Gives the new rows to each tensor of the head that has one for each class. Returns their names.
Names replace_rows(Network& network, const Head& head, const Integers& rows, std::uint64_t seed) {
  const Links links(network.graph());
  nn::Initializer init(seed, network.dtype);
  Names changed;
  double bound = 1;  // That of the latest matrix, which its bias shares.
  const auto replace = [&](Weight& weight, const proto::NodeProto& node, int position) {
    Shape shape = weight.var.shape();
    auto axis = static_cast<int>(std::ranges::find(shape, head.classes) - shape.begin());
    if (has_rows(node) && position == 1 && shape.size() >= 2) {
      axis = output_axis(network, links, node);
      bound = 1 / std::sqrt(std::max<Index>(shape.product() / head.classes, 1));
    } else if (shape.product() != head.classes || (head.classes == 1 && shape.size() != 1)) {
      return;  // One number that broadcasts over all classes, such as a temperature, stays.
    }
    if (axis >= shape.size() || shape[axis] != head.classes) return;
    shape[axis] = std::ssize(rows);
    const Tensor values = initial_values(init, shape, bound, node, position);
    weight.var = parameter(with_rows_of(values, weight.var, axis, rows));
    weight.frozen = false;
    changed.insert(weight.name);
    auto& tensors = *network.model.mutable_graph()->mutable_initializer();
    const auto tensor = std::ranges::find(tensors, weight.name, &proto::TensorProto::name);
    tensor->mutable_dims()->Assign(shape.begin(), shape.end());
  };

  std::unordered_map<std::string, Weight*> weights;
  for (Weight& weight : network.weights) weights[weight.name] = &weight;
  for (const int i : head.nodes) {
    const proto::NodeProto& node = network.graph().node(i);
    for (int position = 0; position < node.input_size(); ++position) {
      for (const std::string& name : initializers_behind(network, links, node.input(position))) {
        if (weights.contains(name) && !changed.contains(name))
          replace(*weights[name], node, position);
      }
    }
  }
  return changed;
}

/// A Reshape or an Expand in the head may have the old number of classes written into its shape.
void mend_reshapes(proto::GraphProto& graph, const Names& changed, Index old, Index classes) {
  const Links links(graph);
  Names taken = value_names(graph);
  for (proto::NodeProto& node : *graph.mutable_node()) {
    if (!is_one_of(node, {"Expand", "Reshape"}) || !changed.contains(node.output(0))) continue;
    const proto::TensorProto* const literal = links.literal(input_name(node, 1));
    if (literal == nullptr || literal->data_type() != proto::TensorProto::INT64) continue;
    const Tensor given = decode(*literal, DType::f32);
    Integers shape(given.data<Index>(), given.data<Index>() + given.count());
    // The first extent is the batch, unless weights are reshaped.
    auto extent = std::find(shape.begin() + std::min<Index>(given.count(), 1), shape.end(), old);
    if (extent == shape.end()) extent = std::ranges::find(shape, old);
    if (extent == shape.end()) continue;
    *extent = classes;
    proto::TensorProto& mended = *graph.add_initializer();
    mended.set_name(fresh_name(node.input(1), taken));
    encode(known_integers(shape), mended);
    node.set_input(1, mended.name());
  }
}

/// Brings the shapes that the file states into line with the `changed` tensors.
void mend_shapes(Network& network, const Head& head, Names changed, Index classes) {
  proto::GraphProto& graph = *network.model.mutable_graph();
  const auto is_changed = [&](const std::string& name) { return changed.contains(name); };
  for (const proto::NodeProto& node : graph.node()) {
    if (std::ranges::none_of(node.input(), is_changed)) continue;
    changed.insert(node.output().begin(), node.output().end());
    changed.erase("");
  }
  if (classes == head.classes) return;
  mend_reshapes(graph, changed, head.classes, classes);
  remove_where(*graph.mutable_value_info(), [&](auto& info) { return is_changed(info.name()); });
  for (proto::ValueInfoProto& output : *graph.mutable_output()) {
    if (!is_changed(output.name()) || !output.type().tensor_type().has_shape()) continue;
    auto& axes = *output.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim();
    // A Conv has its classes on axis 1, and the others on the last.
    const bool is_conv = graph.node(head.products[0]).op_type().starts_with("Conv");
    for (int i = 1; i < axes.size(); ++i) {
      auto& axis = axes[is_conv ? i : axes.size() - i];
      if (axis.dim_value() != head.classes) continue;
      axis.set_dim_value(classes);
      break;
    }
  }
}

}  // namespace

std::optional<Network> with_rows(const Network& old, const Head& head, const Integers& rows,
                                 const std::vector<Var>& inputs, std::uint64_t seed) {
  const Index classes = std::ssize(rows);
  // A single sigmoid tells two classes apart, but several would not exclude each other.
  if (head.classes == 1 && classes > 1 && final_activation(old) != FinalActivation::none) return {};
  Network network = old;
  mend_shapes(network, head, replace_rows(network, head, rows, seed), classes);
  Shape before;
  try {
    before = output_shape(old, inputs);
  } catch (const InvalidArgument&) {
    return network;  // The inputs are a guess where the file leaves extents open.
  }
  try {
    const Shape after = output_shape(network, inputs);
    const bool has_classes = std::ranges::count(after, classes) > 0 || classes == 1;
    if (has_classes && after.product() * head.classes == before.product() * classes) return network;
    return {};
  } catch (const InvalidArgument&) {
    return {};
  }
}

Network with_head(const Network& network, const std::optional<Head>& head, const Integers& rows,
                  const std::vector<Var>& inputs, std::uint64_t seed) {
  if (!head) {
    const std::string& output = network.graph().output(0).name();
    const int last = Links(network.graph()).maker(output);
    const bool is_activated =
        last >= 0 && is_one_of(network.graph().node(last), {"LogSoftmax", "Sigmoid", "Softmax"});
    const std::string& features = is_activated ? network.graph().node(last).input(0) : output;
    return with_linear_head(network, features, std::ssize(rows), inputs, seed);
  }
  if (std::optional<Network> changed = with_rows(network, *head, rows, inputs, seed)) {
    return std::move(*changed);
  }
  const std::string& features = input_name(network.graph().node(head->products[0]), 0);
  return with_linear_head(network, features, std::ssize(rows), inputs, seed);
}

}  // namespace gradine::io::onnx
