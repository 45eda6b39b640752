// How a gather or a scatter by index tuples takes a batch. ONNX's index the first axes of their
// data, which is where the batch lies.
#include "io/onnx/batch_stacks.h"

namespace gradine::io::onnx {
namespace {

/// `tuples`, split, with the number of its example before each.
std::string numbered(Rewriter& out, const std::string& tuples) {
  const std::string wide = out.node("Cast", {tuples}, {{"to", Index{proto::TensorProto::INT64}}});
  const std::string first = out.node("Slice", {wide, out.list({0}), out.list({1}), out.list({-1})});
  const std::string ones = out.node("Add", {out.node("Sub", {first, first}), out.list({1})});
  const std::string axis = out.literal(known_tensor({}, DType::i64, {0}));
  const std::string examples = out.node("CumSum", {ones, axis}, {{"exclusive", Index{1}}});
  return out.node("Concat", {examples, wide}, {{"axis", Index{-1}}});
}

/// Moves `count` axes from `from` on to `to`. `rank` is that of `x`.
std::string moved(Rewriter& out, const std::string& x, int rank, Index from, Index to,
                  Index count = 1) {
  if (from == to || count == 0) return x;
  Integers order = counting(rank);
  const auto at = order.begin();
  if (from < to) std::rotate(at + from, at + from + count, at + to + count);
  if (from > to) std::rotate(at + to, at + from, at + from + count);
  return out.node("Transpose", {x}, {{"perm", order}});
}

}  // namespace

std::string add_indexing(const Node& node, int rank, proto::NodeProto& rewritten, Stacks& stacks,
                         const std::function<std::string()>& keep) {
  Rewriter& out = stacks.out();
  const auto split = [&](int position) { return stacks.split(node.message().input(position)); };
  const auto axes = [&](int position) { return node.shape(position).size() + 1; };
  const bool scatters = node.has(2);

  if (kind_of(node) == Kind::gather) {
    const Index axis = line_axis(node);
    if (!node.is_active(0)) {
      rewritten.set_input(1, split(1));
      return moved(out, keep(), rank + 1, axis, 0);
    }
    turn_into(rewritten, "GatherND",
              {moved(out, split(0), axes(0), axis + 1, 1),
               numbered(out, out.along("Unsqueeze", split(1), {-1}))});
    return moved(out, keep(), rank + 1, 1, axis + 1, node.shape(1).size());
  }

  // All examples have the same indices, so the batch goes last, and is picked with each element.
  if (!node.is_active(1)) {
    rewritten.set_input(0, moved(out, split(0), axes(0), 0, axes(0) - 1));
    if (scatters) rewritten.set_input(2, moved(out, split(2), axes(2), 0, axes(2) - 1));
    return moved(out, keep(), rank + 1, rank, 0);
  }

  const Index shared = node.integer("batch_dims", 0);
  if (shared > 0) set_attribute(rewritten, {"batch_dims", shared + 1});
  rewritten.set_input(0, split(0));
  rewritten.set_input(1, shared > 0 ? split(1) : numbered(out, split(1)));
  if (scatters) rewritten.set_input(2, split(2));
  return keep();
}

}  // namespace gradine::io::onnx
