// The shapes that a file declares for its inputs and outputs.
#include "io/onnx/network.h"

namespace gradine::io::onnx {
namespace {

/// Gives the extents that are fixed the values of `shape`.
void redeclare(proto::ValueInfoProto& value, const Shape& shape) {
  const std::optional<Shape> old = declared_shape(value);
  if (!old || old->size() != shape.size()) return;
  auto& axes = *value.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim();
  for (int axis = 0; axis < shape.size(); ++axis) {
    if ((*old)[axis] >= 0) axes[axis].set_dim_value(shape[axis]);
  }
}

}  // namespace

std::optional<Shape> declared_shape(const proto::ValueInfoProto& input) {
  if (!input.type().tensor_type().has_shape()) return {};
  Shape shape;
  for (const auto& axis : input.type().tensor_type().shape().dim()) {
    expect(axis.dim_value() <= kMaxExtent,
           "the input '{}' has an extent of {}, and the limit is {}", excerpt(input.name()),
           axis.dim_value(), kMaxExtent);
    shape.push_back(axis.has_dim_value() && axis.dim_value() >= 0 ? axis.dim_value() : -1);
  }
  return shape;
}

std::vector<Var> example_inputs(const Network& network) {
  constexpr Index kUsualImage = 224;
  std::vector<Var> inputs;
  for (const proto::ValueInfoProto& declared : network.graph().input()) {
    std::optional<Shape> shape = declared_shape(declared);
    expect<Unsupported>(shape.has_value(), "the input '{}' has no shape", excerpt(declared.name()));
    for (int axis = 0; axis < shape->size(); ++axis) {
      if ((*shape)[axis] < 0) (*shape)[axis] = axis == 0 ? 1 : kUsualImage;
    }
    const DType dtype = to_dtype(declared.type().tensor_type().elem_type());
    inputs.push_back(input(*shape, is_floating(dtype) ? network.dtype : dtype));
  }
  return inputs;
}

void try_out(const Network& network) {
  const auto is_fixed = [](const proto::ValueInfoProto& declared) {
    const std::optional<Shape> shape = declared_shape(declared);
    return shape && (shape->empty() || std::count(shape->begin() + 1, shape->end(), -1) == 0);
  };
  if (!std::ranges::all_of(network.graph().input(), is_fixed)) return;
  translate(network, example_inputs(network), false);
}

Network with_input_shape(Network network, const Shape& example) {
  const std::vector<Var> inputs = example_inputs(network);
  const Shape old = inputs[0].shape();
  expect(old.size() == example.size() + 1, "its input has shape {}, which takes no examples of {}",
         to_string(old), to_string(example));
  Shape shape{old[0]};
  for (const Index extent : to_shape(example)) shape.push_back(extent);
  inputs[0].resize(shape);
  const std::vector<Var> outputs = translate(network, inputs, false).outputs;

  proto::GraphProto& graph = *network.model.mutable_graph();
  redeclare(*graph.mutable_input(0), shape);
  for (int i = 0; i < graph.output_size(); ++i)
    redeclare(*graph.mutable_output(i), outputs[i].shape());
  graph.clear_value_info();
  network.tried_shape = shape;
  return network;
}

}  // namespace gradine::io::onnx
