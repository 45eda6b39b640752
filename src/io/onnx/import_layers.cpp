// Products, normalisation, dropout and softmax.
#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

Value import_gemm(Node& node) {
  // From opset 29 on, A may have any number of axes.
  const int rank = node.shape(0).size();
  expect((rank == 2 || node.opset() >= 29) && node.shape(1).size() == 2,
         "the inputs have shapes {} and {}, expected matrices", to_string(node.shape(0)),
         to_string(node.shape(1)));
  const auto matrix = [&](int position, std::string_view transposed) {
    Dims order(counting(node.shape(position).size()));
    if (node.integer(transposed, 0) == 0 || order.size() < 2) return node.input(position);
    std::reverse(order.end() - 2, order.end());
    return permute(node.input(position), order);
  };
  const auto scaled = [&](const Var& x, std::string_view factor) {
    return node.real(factor, 1) == 1 ? x : x * node.real(factor, 1);
  };
  const Var y = scaled(recognized(matmul(matrix(0, "transA"), matrix(1, "transB"))), "alpha");
  const Var bias = node.optional(2);
  if (!bias || node.real("beta", 1) == 0) return y;
  return recognized(y + scaled(bias, "beta"));
}

Value import_matmul(Node& node) { return recognized(matmul(node.input(0), node.input(1))); }

double epsilon_of(const Node& node) { return node.real("epsilon", 1e-5); }

Value import_batch_norm(Node& node) {
  // ONNX's momentum is the weight of the old statistics, and ours that of the batch.
  BatchNormOptions options{.momentum = 1 - node.real("momentum", 0.9), .epsilon = epsilon_of(node)};
  if (!node.is_active(0) && node.message().output_size() > 1) {
    options.training = true;
    return batch_norm(node.input(0), node.input(1), node.input(2), {}, {}, options);
  }
  const auto is_state = [&](int i) { return operation_of(node.input(i)).op == "parameter"; };
  options.training =
      node.training() && !node.site().frozen_statistics && is_state(3) && is_state(4);
  return batch_norm(node.input(0), node.input(1), node.input(2), node.input(3), node.input(4),
                    options);
}

Index channels_of(const Node& node) {
  return node.shape(0)[resolved_axis(1, node.shape(0).size())];
}

Value import_instance_norm(Node& node) {
  return group_norm(node.input(0), node.input(1), node.input(2),
                    {channels_of(node), epsilon_of(node)});
}

Value import_group_norm(Node& node) {
  const Index groups = node.integer("num_groups", 0);
  expect(groups >= 1, "num_groups is {}, expected 1 or more", groups);
  // Before opset 21, the channels of a group share their scale and their bias.
  const auto by_channel = [&](const Var& weight) {
    if (node.opset() >= 21) return weight;
    return reshape(broadcast(reshape(weight, {-1, 1}), {groups, channels_of(node) / groups}), {-1});
  };
  return group_norm(node.input(0), by_channel(node.input(1)), by_channel(node.input(2)),
                    {groups, epsilon_of(node)});
}

Value import_layer_norm(Node& node) {
  const int rank = node.shape(0).size();
  const Index axis = resolved_axis(node.integer("axis", -1), rank);
  for (const int i : {1, 2}) {
    expect(!node.has(i) || node.shape(i).size() <= rank, "input {} has more axes than the data", i);
  }
  // The weights may broadcast. Those that do not are taken into the operator.
  const Var normalized = layer_norm(node.input(0), {}, {}, {axis - rank, epsilon_of(node)});
  const Var y = recognized(normalized * node.input(1));
  return node.has(2) ? recognized(y + node.input(2)) : y;
}

Value import_rms_norm(Node& node) {
  const int rank = node.shape(0).size();
  const Index axis = resolved_axis(node.integer("axis", -1), rank);
  expect(node.shape(1).size() <= rank, "input 1 has more axes than the data");
  return recognized(rms_norm(node.input(0), {}, {axis - rank, epsilon_of(node)}) * node.input(1));
}

Value import_lrn(Node& node) {
  const Index size = node.integer("size", 0);
  expect(size >= 1 && size <= kMaxEdges, "size is {}, expected 1 to {}", size, kMaxEdges);
  const LocalResponseNormOptions options{size, node.real("alpha", 1e-4), node.real("beta", 0.75),
                                         node.real("bias", 1)};
  // An even window has its further channel after its centre in ONNX, and before it here.
  const auto mirrored = [&](const Var& x) {
    return size % 2 == 1 ? x : slice(x, {.axes = 1, .step = -1});
  };
  return mirrored(local_response_norm(mirrored(node.input(0)), options));
}

Value import_einsum(Node& node) {
  std::vector<Var> operands(node.input_count());
  for (int i = 0; i < node.input_count(); ++i) operands[i] = node.input(i);
  return einsum(equation_of(node), operands);
}

Value import_dropout(Node& node) {
  const double ratio = node.known_number(1, node.real("ratio", 0.5));
  if (!node.training() || ratio == 0) return node.value(0);
  return dropout(node.input(0), node.site().generator, {ratio});
}

template <Var (*function)(const Var&, const SoftmaxOptions&)>
Value import_softmax(Node& node) {
  const Var x = node.input(0);
  const Shape shape = x.shape();
  // Before opset 13, it works on all the axes from `axis` on as one.
  const bool flattens = node.opset() < 13;
  const Index axis = resolved_axis(node.integer("axis", flattens ? 1 : -1), shape.size());
  if (!flattens || axis == shape.size() - 1) return function(x, {axis});
  node.fix_extents();
  if (Shape(std::span(shape).subspan(axis + 1)).product() == 1) return function(x, {axis});
  Shape open = shape;
  open[0] = -1;
  return reshape(function(flatten(x, static_cast<int>(axis)), {}), open);
}

}  // namespace

std::string equation_of(const Node& node) {
  const auto* const given =
      find_attribute(node.message(), "equation", proto::AttributeProto::STRING);
  expect(given != nullptr, "it has no equation");
  return given->s();
}

std::vector<Importer> layer_importers() {
  return {
      {"Attention", "x", import_attention, Work::quadratic},
      {"BatchNormalization", "xwws", import_batch_norm},
      {"Dropout", "xk", import_dropout, Work::random},
      {"Einsum", "xw", import_einsum, Work::polynomial},
      {"Gemm", "xw", import_gemm, Work::quadratic},
      {"GroupNormalization", "xw", import_group_norm},
      {"InstanceNormalization", "xw", import_instance_norm},
      {"LayerNormalization", "xw", import_layer_norm},
      {"LogSoftmax", "x", import_softmax<log_softmax>},
      {"LRN", "x", import_lrn, Work::quadratic},
      {"MatMul", "xw", import_matmul, Work::quadratic},
      {"RMSNormalization", "xw", import_rms_norm},
      {"Softmax", "x", import_softmax<softmax>},
  };
}

}  // namespace gradine::io::onnx
