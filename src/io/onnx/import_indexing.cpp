// Gathers and scatters.
#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

Index resolved_index(Index index, Index extent) {
  expect(index >= -extent && index < extent, "an index is {}, expected {} to {}", index, -extent,
         extent - 1);
  return index < 0 ? index + extent : index;
}

/// PyTorch's `as_strided`, as after pooling in channels-last, picks a whole axis in order.
Value import_gather(Node& node) {
  const Index axis = line_axis(node);
  const Var y = gather(node.input(0), node.input(1), axis);
  const Tensor& known = node.value(1).known;
  if (!known || known.count() > kMaxKnown) return y;
  Integers indices = node.known_list(1);
  const Index extent = node.shape(0)[axis];
  for (Index& index : indices) index = resolved_index(index, extent);
  return known.count() == extent && indices == counting(extent) ? reshaped(node, y.shape()) : y;
}

Value import_gather_elements(Node& node) {
  return gather_elements(node.input(0), node.input(1), line_axis(node));
}

Value import_gather_nd(Node& node) {
  return gather_nd(node.input(0), node.input(1), {node.integer("batch_dims", 0)});
}

/// `scatter(x, updates, reduction)` applies the node's indices.
template <class Scatter>
Var scattered(const Node& node, const Scatter& scatter) {
  const Var x = node.input(0);
  const Var updates = node.input(2);
  const std::string name = node.text("reduction", "none");
  if (name == "mean") {
    // A logical or with true keeps the shape, also after a resize.
    const auto ones = [](const Var& like) {
      return cast(logical_or(like, constant(1)), DType::i32);
    };
    const Var total = scatter(x, updates, ScatterReduction::add);
    const Var count = scatter(ones(x), ones(updates), ScatterReduction::add);
    return node.holds_integers(0) ? floor_divide(total, count) : total / count;
  }
  return scatter(x, updates, choice<ScatterReduction>("reduction", name, kScatterReductions));
}

Value import_scatter_elements(Node& node) {
  return scattered(node, [&](const Var& x, const Var& updates, ScatterReduction reduction) {
    return scatter_elements(x, node.input(1), updates, {line_axis(node), reduction});
  });
}

Value import_scatter_nd(Node& node) {
  return scattered(node, [&](const Var& x, const Var& updates, ScatterReduction reduction) {
    return scatter_nd(x, node.input(1), updates, {reduction});
  });
}

}  // namespace

std::vector<Importer> indexing_importers() {
  return {
      {"Gather", "xi", import_gather},         {"GatherElements", "xi", import_gather_elements},
      {"GatherND", "xi", import_gather_nd},    {"ScatterElements", "xix", import_scatter_elements},
      {"ScatterND", "xix", import_scatter_nd},
  };
}

}  // namespace gradine::io::onnx
