// What each operator does with the axes of its inputs.
#include "io/onnx/batch.h"

namespace gradine::io::onnx {
namespace {

std::map<std::string_view, Kind> all_kinds() {
  using enum Kind;
  const std::pair<Kind, std::vector<std::string_view>> families[] = {
      {elementwise,
       {"Abs",       "Add",   "Cast",       "CastLike", "Clip",        "Div",       "Dropout",
        "Elu",       "Erf",   "Exp",        "Gelu",     "HardSigmoid", "HardSwish", "Identity",
        "LeakyRelu", "Log",   "Max",        "Min",      "Mish",        "Mul",       "Neg",
        "Pow",       "PRelu", "Reciprocal", "Relu",     "Sigmoid",     "Softplus",  "Sqrt",
        "Sub",       "Sum",   "Swish",      "Tanh"}},
      {image,
       {"Conv", "ConvTranspose", "DeformConv", "DepthToSpace", "GroupNormalization",
        "InstanceNormalization", "SpaceToDepth"}},
      {plane, {"AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool"}},
      {channel, {"BatchNormalization", "LRN"}},
      {concat, {"Concat"}},
      {expand, {"Expand"}},
      {flatten, {"Flatten"}},
      {gather, {"Gather"}},
      {gather_nd, {"GatherND"}},
      {gemm, {"Gemm"}},
      {layer_norm, {"LayerNormalization"}},
      {matmul, {"MatMul"}},
      {pad, {"Pad"}},
      {reduction, {"ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"}},
      {reshape, {"Reshape"}},
      {resize, {"Resize"}},
      {shape, {"Shape", "Size"}},
      {slice, {"Slice"}},
      {softmax, {"LogSoftmax", "Softmax"}},
      {split, {"Split"}},
      {squeeze, {"Squeeze"}},
      {tile, {"Tile"}},
      {transpose, {"Transpose"}},
      {unsqueeze, {"Unsqueeze"}}};
  std::map<std::string_view, Kind> kinds;
  for (const auto& [kind, ops] : families) {
    for (const std::string_view op : ops) kinds.emplace(op, kind);
  }
  return kinds;
}

/// `count` axes, from `first` on.
Integers run_of(Index first, Index count) {
  Integers axes = counting(count);
  for (Index& axis : axes) axis += first;
  return axes;
}

/// For a factor of a matrix product, of which all axes but the last two broadcast.
Integers product_map(const Node& node, int position, int rank) {
  const int own = node.shape(position).size();
  if (own == 1) return {kWorked};
  const int widest = std::max(node.shape(0).size(), node.shape(1).size());
  Integers map = run_of(widest - own, own);
  if (position == 0) {
    map[own - 1] = kWorked;
  } else {
    map[own - 2] = kWorked;
    map[own - 1] = rank - 1;
  }
  const bool is_gemm = kind_of(node) == Kind::gemm;
  if (is_gemm && node.integer(position == 0 ? "transA" : "transB", 0) != 0) {
    std::swap(map[own - 2], map[own - 1]);
  }
  return map;
}

/// The axes that are not worked keep their order. The worked ones all stay, or all go, or there is
/// one that becomes several.
Integers map_around_worked(const Node& node, int rank) {
  const int own = node.shape(0).size();
  const Integers worked = worked_axes(node);
  const Index each = worked.empty() ? 1 : 1 + (rank - own) / std::ssize(worked);
  Integers map;
  for (Index axis = 0, next = 0; axis < own; ++axis) {
    const bool is_worked = std::ranges::count(worked, axis) > 0;
    map.push_back(is_worked ? kWorked : next);
    next += is_worked ? each : 1;
  }
  return map;
}

}  // namespace

Kind kind_of(const Node& node) {
  static const std::map<std::string_view, Kind> kinds = all_kinds();
  const auto found = kinds.find(node.message().op_type());
  return found != kinds.end() ? found->second : Kind::other;
}

Integers worked_axes(const Node& node) {
  const int rank = node.shape(0).size();
  const auto axis = [&](Index otherwise) {
    return resolved_axis(node.integer("axis", otherwise), rank);
  };
  const auto from = [&](Index first) { return run_of(first, std::max<Index>(rank - first, 0)); };
  const auto all_of = [](const Dims& axes) { return Integers(axes.begin(), axes.end()); };
  Integers axes;
  switch (kind_of(node)) {
    case Kind::image: return from(1);
    case Kind::plane: return from(2);
    case Kind::channel: return {1};
    case Kind::concat:
    case Kind::gather:
    case Kind::split: return {axis(0)};
    case Kind::layer_norm: return from(axis(-1));
    case Kind::softmax: return node.opset() < 13 ? from(axis(1)) : Integers{axis(-1)};
    case Kind::reduction: return reduced_axes(node);
    case Kind::squeeze: return squeezed_axes(node);
    case Kind::pad: return all_of(pad_options(node).axes);
    case Kind::slice: return all_of(slice_options(node).axes);
    case Kind::resize:
      for (const ResizedAxis& resized : resized_axes(node)) axes.push_back(resized.axis);
      return axes;
    case Kind::tile:
      axes = from(0);
      std::erase_if(axes, [repeats = node.known_list(1)](Index a) { return repeats[a] == 1; });
      return axes;
    default: return from(0);
  }
}

Integers axis_map(const Node& node, int position, int rank) {
  const int own = node.shape(position).size();
  const Slot slot = slot_of(node.message(), position);
  Integers map(own, kWorked);
  if (slot == Slot::known || slot == Slot::spec) return map;
  switch (kind_of(node)) {
    case Kind::elementwise:
    case Kind::expand: return run_of(rank - own, own);
    case Kind::gemm:
    case Kind::matmul:
      return position < 2 ? product_map(node, position, rank) : run_of(rank - own, own);
    case Kind::layer_norm:
      return position == 0 ? map_around_worked(node, rank) : run_of(rank - own, own);
    case Kind::gather:
      return position == 0 ? map_around_worked(node, rank) : run_of(worked_axes(node)[0], own);
    case Kind::gather_nd:
      for (Index axis = indexed_axes(node); axis < own; ++axis) map[axis] = axis + rank - own;
      return map;
    case Kind::transpose:
      for (Index to = 0; const Index axis : transposed_axes(node)) map[axis] = to++;
      return map;
    case Kind::unsqueeze:
      map = counting(rank);
      for (const Index axis : resolved_axes(node.list("axes", 1), rank)) std::erase(map, axis);
      return map;
    case Kind::other: return map;
    default: return slot == Slot::data ? map_around_worked(node, rank) : map;
  }
}

std::optional<Index> size_entry(const Node& node, Index axis) {
  if (!resizes_to_sizes(node)) return {};
  const Integers axes = resolved_axes(node.list("axes"), node.shape(0).size());
  if (axes.empty()) return axis;
  const auto found = std::ranges::find(axes, axis);
  return found != axes.end() ? std::optional(found - axes.begin()) : std::nullopt;
}

}  // namespace gradine::io::onnx
