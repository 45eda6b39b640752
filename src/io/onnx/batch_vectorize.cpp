// From a graph for one example to one for any batch, as JAX's vmap does. The examples lie one after
// the other in each active value. Mostly they are merged into its first axis, and a node that
// leaves that axis alone stays as it is, as all of a plain CNN's do. For any other node the batch
// is split off as an axis of its own, and the node works one axis further in. Going from one form
// to the other moves no element.
#include "io/onnx/batch_stacks.h"

namespace gradine::io::onnx {
namespace {

Integers one_further(Integers axes) {
  for (Index& axis : axes) ++axis;
  return axes;
}

bool reads_values(const Node& node, int position) {
  return node.has(position) && slot_of(node.message(), position) != Slot::spec;
}

/// Whether an input that is not active must be repeated for each example, since it cannot
/// broadcast.
bool is_repeated(const Node& node, int position) {
  const Kind kind = kind_of(node);
  if (kind == Kind::attention && position == 3) {
    return node.shape(3).size() == 4 && node.shape(3)[0] > 1;
  }
  if (kind == Kind::tuples) return node.has(2) || node.integer("batch_dims", 0) > 0;
  return kind == Kind::attention || kind == Kind::elements ||
         ((kind == Kind::concat || kind == Kind::image) &&
          slot_of(node.message(), position) == Slot::data);
}

/// Whether the node gives each example its own result if their first axes are merged.
bool works_merged(const Node& node, const Shape& result) {
  for (int i = 0; i < node.input_count(); ++i) {
    if (!reads_values(node, i)) continue;
    const Integers map = axis_map(node, i, result.size());
    const Shape shape = node.shape(i);
    if (node.is_active(i) || is_repeated(node, i)) {
      if (map.empty() || map[0] != 0 || shape[0] != result[0]) return false;
    } else if (const auto first = std::ranges::find(map, 0); first != map.end()) {
      if (shape[first - map.begin()] != 1) return false;
    }
  }
  return true;
}

class Vectorizer {
 public:
  Vectorizer(const proto::GraphProto& graph, Names taken, Translator& trace, Vectorized& result)
      : graph_(graph),
        trace_(trace),
        out_(result.nodes, std::move(taken), trace.opset()),
        stacks_(graph, trace, out_, result) {}

  void add(const proto::NodeProto& original, int origin) {
    const Node node = trace_.view(original);
    const Kind kind = kind_of(node);
    node_ = original;
    origin_ = origin;
    if (kind == Kind::shape && node.is_active(0)) {
      out_.answer_from(node_, node, stacks_.example_shape(original.input(0)));
    }
    if (!node.is_active()) return out_.keep(node_, origin);

    const auto named = std::ranges::find_if_not(original.output(), &std::string::empty);
    const Shape result = trace_.shape(*named);
    if (kind == Kind::reshape) return add_reshape(node, result);
    if (kind == Kind::flatten) return add_flatten(node);
    if (works_merged(node, result) && !stays_split(node, result)) return add_merged(node, result);
    expect<Unsupported>(result.size() < kMaxRank, "its result has no axis to spare for the batch");
    add_split(node, result.size());
  }

  Stacks& stacks() { return stacks_; }
  void finish() { out_.finish(); }

 private:
  /// Writes the node, and returns the name of its first result.
  std::string keep(bool is_split) {
    out_.keep(node_, origin_);
    for (const std::string& name : node_.output()) stacks_.set(name, {name, is_split});
    return node_.output(0);
  }

  /// Says that further nodes have made `name` of the node's result.
  void follow_with(const std::string& name) { stacks_.set(node_.output(0), {name, true}); }

  /// Merging would copy a value that is only a view, such as a transposed one.
  bool stays_split(const Node& node, const Shape& result) const {
    using enum Kind;
    for (const Kind kind : {image, plane, channel, attention, gemm, resize}) {
      if (kind_of(node) == kind) return false;
    }
    for (int i = 0; i < node.input_count(); ++i) {
      if (node.is_active(i) && !stacks_.made(node_.input(i)).is_split) return false;
    }
    return result.size() < kMaxRank;
  }

  /// Multiplies an entry of the list at this input by the batch size.
  void multiply(const Node& node, int position, Index entry) {
    const std::string factors = stacks_.batch_among_ones(node.shape(position).product(), entry);
    node_.set_input(position, out_.node("Mul", {node_.input(position), factors}));
  }

  void add_reshape(const Node& node, const Shape& result) {
    expect<Unsupported>(result.product() > 0, "its result is empty");
    const Integers target = node.known_list(1);
    // A 0 stands for the input's extent on the same axis.
    const bool copies = std::ranges::count(target, 0) > 0;
    node_.set_input(0, copies ? stacks_.merged(node_.input(0)) : stacks_.made(node_.input(0)).name);
    if (target.empty()) {
      node_.set_input(1, out_.list({-1}));
    } else if (target[0] > 0) {
      multiply(node, 1, 0);
    }
    keep(target.empty());
  }

  void add_flatten(const Node& node) {
    const Index given = node.integer("axis", 1);
    const Index axis = given < 0 ? given + node.shape(0).size() : given;
    const bool is_split = axis == 0 || stacks_.made(node_.input(0)).is_split;
    node_.set_input(0, is_split ? stacks_.split(node_.input(0)) : stacks_.merged(node_.input(0)));
    if (is_split) set_attribute(node_, {"axis", axis + 1});
    keep(false);
  }

  void add_merged(const Node& node, const Shape& result) {
    for (int i = 0; i < node.input_count(); ++i) {
      if (!reads_values(node, i) || !(node.is_active(i) || is_repeated(node, i))) continue;
      node_.set_input(i, stacks_.merged(node_.input(i)));
    }
    const Kind kind = kind_of(node);
    if (kind == Kind::squeeze && node.list("axes", 1).empty()) {
      out_.set_axes(node_, squeezed_axes(node));
    } else if (kind == Kind::expand && node.shape(1).product() == result.size()) {
      node_.set_input(1, out_.joined({out_.list({1}), out_.part(node_.input(1), 1)}));
    } else if (kind == Kind::resize) {
      if (const auto entry = size_entry(node, 0)) multiply(node, 3, *entry);
    }
    keep(false);
  }

  void add_split(const Node& node, int rank) {
    const Kind kind = kind_of(node);
    if (kind == Kind::matmul) return add_split_matmul(node);
    if (kind == Kind::gemm) return add_split_gemm(node, rank);
    if (kind == Kind::tuples || (kind == Kind::gather && node.is_active(1))) {
      return follow_with(add_indexing(node, rank, node_, stacks_, [&] { return keep(true); }));
    }
    const bool broadcasts =
        kind == Kind::elementwise || kind == Kind::expand || kind == Kind::layer_norm;
    for (int i = 0; i < node.input_count(); ++i) {
      if (!reads_values(node, i) || !(node.is_active(i) || is_repeated(node, i))) continue;
      const std::string& name = node_.input(i);
      node_.set_input(i, broadcasts ? stacks_.aligned(name, rank) : stacks_.split(name));
    }
    if (kind == Kind::einsum) return add_split_einsum(node);
    move_axes(node, rank);
    keep(true);
  }

  /// Makes the node work one axis further in.
  void move_axes(const Node& node, int rank) {
    switch (kind_of(node)) {
      case Kind::elementwise:
      case Kind::expand:
      case Kind::matrix: return;
      case Kind::line:
        if (node_.op_type() != "CumSum") return set_attribute(node_, {"axis", line_axis(node) + 1});
        return node_.set_input(1,
                               out_.literal(known_tensor({}, DType::i64, {line_axis(node) + 1.0})));
      case Kind::concat:
      case Kind::elements:
      case Kind::gather:
      case Kind::layer_norm:
      case Kind::softmax:
      case Kind::split: return set_attribute(node_, {"axis", worked_axes(node)[0] + 1});
      case Kind::reduction:
      case Kind::squeeze: return out_.set_axes(node_, one_further(worked_axes(node)));
      case Kind::unsqueeze:
        return out_.set_axes(node_, one_further(resolved_axes(node.list("axes", 1), rank)));
      case Kind::transpose: {
        Integers order = one_further(transposed_axes(node));
        order.insert(order.begin(), 0);
        return set_attribute(node_, {"perm", order});
      }
      case Kind::slice: {
        const Integers axes = node.has(3) ? node.known_list(3) : counting(node.shape(1).product());
        const Tensor moved = known_integers(one_further(resolved_axes(axes, rank)));
        return set_input(
            node_, 3,
            out_.literal(ops::reorder(moved, Spec(moved.shape(), node.known(1).dtype()))));
      }
      case Kind::pad: {
        if (node.has(3)) {
          return node_.set_input(3,
                                 out_.list(one_further(resolved_axes(node.known_list(3), rank))));
        }
        const std::string none = out_.list({0});
        const std::string pads = node_.input(1);
        return node_.set_input(
            1, out_.joined({none, out_.part(pads, 0, rank), none, out_.part(pads, rank)}));
      }
      case Kind::tile: return node_.set_input(1, out_.joined({out_.list({1}), node_.input(1)}));
      default: refuse<Unsupported>("it takes no batch of these inputs");
    }
  }

  /// The batch is one more letter, of the active inputs and of the result.
  void add_split_einsum(const Node& node) {
    std::vector<std::string> terms = einsum_terms(node);
    const std::string batch = spare_letters(terms, 1);
    const std::string result = batch + terms.back();
    terms.pop_back();
    for (int i = 0; i < node.input_count(); ++i) {
      if (node.is_active(i)) terms[i].insert(0, batch);
    }
    set_attribute(node_, {"equation", fmt::format("{}->{}", fmt::join(terms, ","), result)});
    keep(true);
  }

  /// A batch of vectors would be taken for a matrix, so each becomes one row or one column. So does
  /// a constant vector, whose product with a transposed matrix ONNX Runtime 1.32 gets wrong.
  void add_split_matmul(const Node& node) {
    const int rank = std::max({node.shape(0).size(), node.shape(1).size(), 2});
    expect<Unsupported>(rank < kMaxRank, "its factors have no axis to spare for the batch");
    Integers added;
    for (const int i : {0, 1}) {
      const bool is_vector = node.shape(i).size() == 1;
      std::string factor = node_.input(i);
      if (node.is_active(i)) factor = stacks_.aligned(factor, is_vector ? rank - 1 : rank);
      if (is_vector) factor = out_.along("Unsqueeze", factor, {added.emplace_back(i - 2)});
      node_.set_input(i, factor);
    }
    follow_with(out_.along("Squeeze", keep(true), added));
  }

  /// Gemm takes only matrices, so it is spelled out around a MatMul.
  void add_split_gemm(const Node& node, int rank) {
    const auto operand = [&](int position) {
      const std::string& name = node.message().input(position);
      return node.is_active(position) ? stacks_.aligned(name, rank) : name;
    };
    const auto factor = [&](int position, std::string_view transposed) {
      if (node.integer(transposed, 0) == 0) return operand(position);
      Integers order = counting(node.is_active(position) ? rank + 1 : node.shape(position).size());
      if (order.size() > 1) std::reverse(order.end() - 2, order.end());
      return out_.node("Transpose", {operand(position)}, {{"perm", order}});
    };
    const auto scaled = [&](const std::string& x, std::string_view name) {
      if (node.real(name, 1) == 1) return x;
      const DType given = to_dtype(graph_.input(0).type().tensor_type().elem_type());
      const DType dtype = is_floating(given) ? given : DType::f32;
      return out_.node("Mul", {x, out_.literal(known_tensor({}, dtype, {node.real(name, 1)}))});
    };
    const bool adds = node.has(2) && node.real("beta", 1) != 0;
    expect<Unsupported>(adds || node.is_active(0) || node.is_active(1), "it ignores the example");
    turn_into(node_, "MatMul", {factor(0, "transA"), factor(1, "transB")});
    const std::string product = scaled(keep(true), "alpha");
    follow_with(adds ? out_.node("Add", {product, scaled(operand(2), "beta")}) : product);
  }

  const proto::GraphProto& graph_;
  Translator& trace_;
  Rewriter out_;
  Stacks stacks_;
  /// The node at hand, as it will be written.
  proto::NodeProto node_;
  int origin_ = 0;
};

}  // namespace

Vectorized vectorize(const proto::GraphProto& graph, const OneExample& example, Translator& trace) {
  Vectorized result;
  Names taken = all_names(graph);
  taken.merge(all_names(example.nodes.graph));
  Vectorizer vectorizer(graph, std::move(taken), trace, result);
  for (int i = 0; const proto::NodeProto& node : example.nodes.graph.node()) {
    within(describe(node), [&] { vectorizer.add(node, example.nodes.origins[i++]); });
  }

  Stacks& stacks = vectorizer.stacks();
  const auto place_of = [&](const std::string& name) {
    return example.outputs.contains(name) ? std::optional(example.outputs.at(name)) : std::nullopt;
  };
  for (const auto& output : graph.output()) {
    std::string& name = result.outputs.emplace_back(output.name());
    if (!trace.value(name).active) continue;
    if (!place_of(name)) {
      name = stacks.split(name);
    } else if (place_of(name) == Place()) {
      name = stacks.merged(name);
    }
  }
  result.with_leading_batch = result.nodes.graph.node_size();
  for (int i = 0; i < graph.output_size(); ++i) {
    const std::string& name = graph.output(i).name();
    const Place place = place_of(name).value_or(Place());
    if (place != Place()) result.outputs[i] = stacks.placed(name, place);
  }
  vectorizer.finish();
  return result;
}

}  // namespace gradine::io::onnx
