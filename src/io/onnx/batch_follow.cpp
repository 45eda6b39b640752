// From a graph for a fixed batch to one for a single example. Each active value loses the batch
// from the axis that has it. Shape nodes go on giving the file's own shapes, so shape arithmetic
// stays as it is, and an extent is divided by the batch size where it is applied to that axis.
#include <cmath>

#include "io/onnx/batch.h"

namespace gradine::io::onnx {
namespace {

/// The elements of `shape` from one index of this axis to the next, in row-major order.
Index stride_of(const Shape& shape, Index axis) {
  return Shape(std::span(shape).subspan(axis + 1)).product();
}

void expect_apart(bool holds) { expect<Unsupported>(holds, "it works across the batch"); }

class Follower {
 public:
  Follower(const proto::GraphProto& graph, Translator& trace, Index batch, Rewritten& out)
      : trace_(trace), batch_(batch), out_(out, all_names(graph), trace.opset()) {
    for (const auto& input : graph.input()) places_[input.name()] = {};
  }

  void add(const proto::NodeProto& original, int origin) {
    const Node node = trace_.view(original);
    node_ = original;
    if (kind_of(node) == Kind::shape && node.is_active(0)) {
      const std::string factors = batch_among_ones(node.shape(0).size(), place_of(node, 0).axis);
      out_.answer_from(node_, node,
                       out_.node("Mul", {out_.node("Shape", {node_.input(0)}), factors}));
    } else if (node.is_active()) {
      for (const std::string& name : original.output()) {
        if (name.empty() || !trace_.has(name)) continue;
        node_ = original;
        places_[name] = follow(node, trace_.shape(name));
      }
    }
    out_.keep(node_, origin);
  }

  const Places& finish() {
    out_.finish();
    return places_;
  }

 private:
  Place place_of(const Node& node, int position) const {
    return places_.at(node.message().input(position));
  }

  /// How many consecutive indices of its axis belong to one example.
  Index run_length(const Shape& shape, const Place& place) const {
    expect_apart(shape.product() > 0 && shape[place.axis] % (place.outer * batch_) == 0);
    return shape[place.axis] / (place.outer * batch_);
  }

  /// The elements from one example to the next, in row-major order.
  Index example_stride(const Shape& shape, const Place& place) const {
    return run_length(shape, place) * stride_of(shape, place.axis);
  }

  Place place_at_stride(const Shape& shape, Index stride) const {
    for (int axis = 0; axis < shape.size(); ++axis) {
      const Index span = shape[axis] * stride_of(shape, axis);
      if (stride % stride_of(shape, axis) != 0 || span % (stride * batch_) != 0) continue;
      return {axis, span / (stride * batch_)};
    }
    refuse<Unsupported>("it spreads the batch over several axes");
  }

  std::string batch_among_ones(Index count, Index entry) {
    Integers factors(count, 1);
    factors[entry] = batch_;
    return out_.list(factors);
  }

  /// Divides an entry of the list at this input by the batch size.
  void divide(const Node& node, int position, Index entry) {
    const Tensor given = node.known(position);
    Integers factors(given.count(), 1);
    factors[entry] = batch_;
    const std::string divisor =
        out_.literal(ops::reorder(known_integers(factors), Spec({given.count()}, given.dtype())));
    node_.set_input(position, out_.node("Div", {node_.input(position), divisor}));
  }

  /// Returns the place in a result of this shape, and adapts `node_`.
  Place follow(const Node& node, const Shape& result) {
    const Kind kind = kind_of(node);
    if (kind == Kind::reshape || kind == Kind::flatten) return follow_reshape(node, result);
    if (kind == Kind::squeeze) out_.set_axes(node_, squeezed_axes(node));

    std::optional<Place> place;
    for (int i = 0; i < node.input_count(); ++i) {
      if (!node.is_active(i) || slot_of(node.message(), i) == Slot::spec) continue;
      const Place from = place_of(node, i);
      const Place to{axis_map(node, i, result.size())[from.axis], from.outer};
      if (to.axis == kWorked) return follow_along_batch(node, result);
      expect_apart(place.value_or(to) == to);
      place = to;
    }

    for (int i = 0; i < node.input_count(); ++i) {
      if (!node.has(i) || node.is_active(i)) continue;
      const Integers map = axis_map(node, i, result.size());
      const Index axis = std::ranges::find(map, place->axis) - map.begin();
      if (axis == std::ssize(map) || node.shape(i)[axis] == 1) continue;
      node_.set_input(i, without_batch(node, i, {axis, place->outer}));
    }
    if (kind == Kind::expand) {
      const Integers target = node.known_list(1);
      const Index entry = place->axis + std::ssize(target) - result.size();
      if (entry >= 0 && target[entry] > 1) divide(node, 1, entry);
    } else if (kind == Kind::resize) {
      if (const auto entry = size_entry(node, place->axis)) divide(node, 3, *entry);
    }
    return *place;
  }

  Place follow_reshape(const Node& node, const Shape& result) {
    const Place from = place_of(node, 0);
    const Place to = place_at_stride(result, example_stride(node.shape(0), from));
    if (kind_of(node) == Kind::flatten) return to;
    Integers target = node.known_list(1);
    const auto copies = [&](Index axis) { return axis < result.size() && target[axis] == 0; };
    if (from.axis != to.axis && (copies(from.axis) || copies(to.axis))) {
      // A 0 stands for an extent of the input, which is no longer the right one.
      target.assign(result.begin(), result.end());
      target[to.axis] /= batch_;
      node_.set_input(1, out_.list(target));
    } else if (target[to.axis] > 0) {
      divide(node, 1, to.axis);
    }
    return to;
  }

  /// The node works along the axis that has the batch. It may join, repeat or pick whole runs.
  Place follow_along_batch(const Node& node, const Shape& result) {
    expect_apart(node.is_active(0));
    const Place from = place_of(node, 0);
    const Index length = run_length(node.shape(0), from);
    const Index whole = length * batch_;
    switch (kind_of(node)) {
      case Kind::gather: return follow_gather(node, result);
      case Kind::tile: break;
      case Kind::concat:
        for (int i = 0; i < node.input_count(); ++i) {
          expect_apart(node.is_active(i) && place_of(node, i).axis == from.axis &&
                       run_length(node.shape(i), place_of(node, i)) == length);
        }
        break;
      case Kind::split: divide_sizes(node); break;
      case Kind::slice: divide_bounds(node, from.axis, whole); break;
      default: expect_apart(false);
    }
    expect_apart(result[from.axis] > 0 && result[from.axis] % whole == 0);
    return {from.axis, result[from.axis] / whole};
  }

  void divide_sizes(const Node& node) {
    Integers sizes = node.list("split", 1);
    for (Index& size : sizes) size /= batch_;
    if (node.has(1)) {
      node_.set_input(1, out_.node("Div", {node_.input(1), out_.list({batch_})}));
    } else if (!sizes.empty()) {
      set_attribute(node_, {"split", sizes});
    }
  }

  void divide_bounds(const Node& node, Index axis, Index whole) {
    const Index extent = node.shape(0)[axis];
    const Integers axes = node.has(3) ? node.known_list(3) : counting(node.shape(1).product());
    const Integers resolved = resolved_axes(axes, node.shape(0).size());
    const Index entry = std::ranges::find(resolved, axis) - resolved.begin();
    expect_apart(!node.has(4) || node.known_list(4)[entry] == 1);
    for (const int position : {1, 2}) {
      const Index bound = node.known_list(position)[entry];
      expect_apart(bound >= extent || bound <= -extent || bound % whole == 0);
      divide(node, position, entry);
    }
  }

  /// The indices must pick the same from each example, as those of x[arange(N), k] do.
  Place follow_gather(const Node& node, const Shape& result) {
    const Place from = place_of(node, 0);
    const Index extent = node.shape(0)[from.axis];
    const Index length = run_length(node.shape(0), from);
    Integers indices = node.known_list(1);
    for (Index& index : indices) index = resolved_axis(index, extent);
    const auto example = [&](Index index) { return index / length % batch_; };
    const Index stride = std::ranges::find_if(indices, example) - indices.begin();
    expect_apart(stride > 0 && stride < std::ssize(indices));

    Integers own;
    for (Index i = 0; i < std::ssize(indices); ++i) {
      const Index n = i / stride % batch_;
      expect_apart(example(indices[i]) == n && indices[i] == indices[i - n * stride] + n * length);
      if (n == 0) own.push_back(indices[i] / (length * batch_) * length + indices[i] % length);
    }
    Shape shape = node.shape(1);
    shape[place_at_stride(shape, stride).axis] /= batch_;
    node_.set_input(1, out_.literal(ops::reshape(known_integers(own), shape)));
    return place_at_stride(result, stride * stride_of(node.shape(0), from.axis));
  }

  /// One example's part of an input that is not active, such as a class token that the exporter
  /// has repeated. Of weights it is the mean of the parts, which so train alike and stay equal.
  std::string without_batch(const Node& node, int position, const Place& place) {
    const Shape shape = node.shape(position);
    const std::string& name = node.message().input(position);
    expect_equal_parts(name, example_stride(shape, place));
    const Index runs = Shape(std::span(shape).first(place.axis)).product() * place.outer;
    const std::string parts = out_.node("Reshape", {name, out_.list({runs, batch_, -1})});
    const std::string one = node.value(position).known || node.holds_integers(position)
                                ? out_.node("Gather", {parts, out_.list({0})}, {{"axis", Index{1}}})
                                : out_.along("ReduceMean", parts, {1});
    const std::string factors = batch_among_ones(shape.size(), place.axis);
    return out_.node("Reshape", {one, out_.node("Div", {out_.node("Shape", {name}), factors})});
  }

  void expect_equal_parts(const std::string& name, Index stride) {
    expect<Unsupported>((compared_ += trace_.shape(name).product()) <= kMaxKnownInAll,
                        "the constants that it repeats for the batch have more than {} values",
                        kMaxKnownInAll);
    const std::span<const double> values = trace_.expression(name).read<double>();
    for (Index i = 0; i < std::ssize(values); ++i) {
      const double first = values[i - i / stride % batch_ * stride];
      // An exporter's arithmetic on equal rows may round them differently.
      const bool is_near = std::abs(values[i] - first) <= 1e-6 * std::min(std::abs(first), 1e6);
      expect<Unsupported>(
          values[i] == first || is_near || (std::isnan(first) && std::isnan(values[i])),
          "it gives each example of the batch other values of '{}'", excerpt(name));
    }
  }

  Translator& trace_;
  Index batch_;
  Rewriter out_;
  Places places_;
  /// The node at hand, as it will be written.
  proto::NodeProto node_;
  Index compared_ = 0;
};

}  // namespace

OneExample follow_batch(const proto::GraphProto& graph, Translator& trace, Index batch) {
  OneExample example;
  Follower follower(graph, trace, batch, example.nodes);
  for (int i = 0; i < graph.node_size(); ++i) {
    within(describe(graph.node(i)), [&] { follower.add(graph.node(i), i); });
  }
  const Places& places = follower.finish();
  for (const auto& output : graph.output()) {
    if (places.contains(output.name())) example.outputs.insert(*places.find(output.name()));
  }
  return example;
}

}  // namespace gradine::io::onnx
