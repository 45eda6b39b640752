// What each operator does with the axes of its inputs.
#include "io/onnx/batch.h"

namespace gradine::io::onnx {
namespace {

std::map<std::string_view, Kind> all_kinds() {
  using enum Kind;
  const std::pair<Kind, std::vector<std::string_view>> families[] = {
      {elementwise,
       {"Abs",         "Add",         "And",      "Cast",    "CastLike", "Ceil",
        "Clip",        "Cos",         "Div",      "Dropout", "Elu",      "Equal",
        "Erf",         "Exp",         "Floor",    "Gelu",    "Greater",  "GreaterOrEqual",
        "HardSigmoid", "HardSwish",   "Identity", "IsInf",   "IsNaN",    "LeakyRelu",
        "Less",        "LessOrEqual", "Log",      "Max",     "Min",      "Mish",
        "Mod",         "Mul",         "Neg",      "Not",     "Or",       "Pow",
        "PRelu",       "Reciprocal",  "Relu",     "Round",   "Sigmoid",  "Sign",
        "Sin",         "Softplus",    "Sqrt",     "Sub",     "Sum",      "Swish",
        "Tanh",        "Where",       "Xor"}},
      {image,
       {"Col2Im", "Conv", "ConvTranspose", "DeformConv", "DepthToSpace", "GridSample",
        "GroupNormalization", "InstanceNormalization", "SpaceToDepth"}},
      {plane, {"AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool"}},
      {channel, {"BatchNormalization", "LRN"}},
      {line, {"ArgMax", "ArgMin", "CumSum", "TopK"}},
      {matrix, {"Trilu"}},
      {elements, {"GatherElements", "ScatterElements"}},
      {tuples, {"GatherND", "ScatterND"}},
      {attention, {"Attention"}},
      {concat, {"Concat"}},
      {einsum, {"Einsum"}},
      {expand, {"Expand"}},
      {flatten, {"Flatten"}},
      {gather, {"Gather"}},
      {gemm, {"Gemm"}},
      {layer_norm, {"LayerNormalization", "RMSNormalization"}},
      {matmul, {"MatMul"}},
      {pad, {"Pad"}},
      {reduction, {"ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"}},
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

/// It holds for the data, the indices and the updates alike. Where the indices are shorter than
/// the data, they reach only a part of it.
Integers elements_map(const Node& node) {
  Integers map = counting(node.shape(0).size());
  for (Index& axis : map) {
    if (axis == line_axis(node) || node.shape(0)[axis] != node.shape(1)[axis]) axis = kWorked;
  }
  return map;
}

/// The axes that are not indexed are the last of the data, of the updates and of the result. A
/// gather's result starts with the axes of the tuples, of which the data may share the first.
Integers tuples_map(const Node& node, int position, int rank) {
  const int own = node.shape(position).size();
  const Index whole = node.shape(0).size() - indexed_axes(node);
  const Index first = node.has(2) ? 0 : position == 1 ? own - 1 : node.integer("batch_dims", 0);
  Integers map(own, kWorked);
  for (Index axis = 0; axis < own; ++axis) {
    if (axis < first) map[axis] = axis;
    if (position != 1 && axis >= own - whole) map[axis] = axis + rank - own;
  }
  return map;
}

/// A letter that some input repeats takes a diagonal, and counts as worked.
Integers einsum_map(const Node& node, int position) {
  const std::vector<std::string> terms = einsum_terms(node);
  Integers map;
  for (const char letter : terms[position]) {
    const auto repeats = [&](const std::string& term) {
      return std::ranges::count(term, letter) > 1;
    };
    const std::size_t axis = terms.back().find(letter);
    const bool is_worked = axis == std::string::npos || std::ranges::any_of(terms, repeats);
    map.push_back(is_worked ? kWorked : static_cast<Index>(axis));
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
    case Kind::matrix: return from(rank - 2);
    case Kind::concat:
    case Kind::elements:
    case Kind::gather:
    case Kind::line:
    case Kind::split: return {line_axis(node)};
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
    case Kind::elements: return elements_map(node);
    case Kind::tuples: return tuples_map(node, position, rank);
    case Kind::attention:
      if (position < 3 || own == 4) map[0] = 0;
      return map;
    case Kind::einsum: return einsum_map(node, position);
    case Kind::line: return map_around_worked(node, rank);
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
