// From a network to expressions for a batch.
#include "io/onnx/batch.h"

namespace gradine::io::onnx {
namespace {

/// f32 and f64 data take the type of the weights. 16-bit data stays as it is.
Var as_input(const Var& x, const proto::ValueInfoProto& declared, DType reals) {
  expect(static_cast<bool>(x), "the input '{}' is an empty Var", excerpt(declared.name()));
  if (const std::optional<Shape> shape = declared_shape(declared)) {
    expect(x.shape().size() == shape->size(),
           "the input '{}' has shape {}, expected {} axes as in {}", excerpt(declared.name()),
           to_string(x.shape()), shape->size(), to_string(*shape));
  }
  if (declared.type().tensor_type().elem_type() == proto::TensorProto::BOOL) {
    return converted(x, DType::boolean);
  }
  const bool is_wide = x.dtype() == DType::f32 || x.dtype() == DType::f64;
  return is_wide && x.dtype() != reals ? cast(x, reals) : x;
}

/// The first extent of all inputs, or 0 if they have none in common.
Index batch_of(const std::vector<Var>& inputs) {
  const auto first = [](const Var& x) { return x.shape().empty() ? 0 : x.shape()[0]; };
  const auto is_alike = [&](const Var& x) { return first(x) == first(inputs[0]); };
  return std::ranges::all_of(inputs, is_alike) ? first(inputs[0]) : 0;
}

/// The same values, but that a resize is an error.
std::vector<Var> pinned(std::vector<Var> inputs) {
  for (Var& x : inputs) x = reshape(x, x.shape());
  return inputs;
}

/// The same values, but that a resize of any axis but the first is an error. It costs nothing: the
/// gradient of a copy of `checked` is what arrives, and takes only its shape from `checked`.
Var with_pinned_examples(const Var& x) {
  if (!is_floating(x.dtype())) return x;
  Shape none = x.shape();
  none[0] = 0;
  const Var checked = concat({x, constant(Tensor::empty(Spec(none, x.dtype())))});
  return grad(cast(checked, x.dtype()), checked, x);
}

/// A zero for each example of `x`, also after a resize. No value of `x` is used.
Var zero_for_each(const Var& x) {
  PadOptions all_but_batch{.axes = Ints(), .before = Ints(), .after = 1};
  const Var wide = x.shape().size() > 1 ? x : reshape(x, {-1, 1});
  for (int axis = 1; axis < wide.shape().size(); ++axis) {
    all_but_batch.axes.push_back(axis);
    all_but_batch.before.push_back(-wide.shape()[axis]);
  }
  return cast(reshape(pad(detach(wide), all_but_batch), {-1}), DType::i64);
}

/// A split batch, merged. The scalars of a batch are both.
Var merged(const Var& x) {
  const Shape shape = x.shape();
  if (shape.size() < 2) return x;
  Shape rest = Shape(std::span(shape).subspan(1));
  rest[0] = rest.product() > 0 ? -1 : shape[0] * shape[1];
  return reshape(x, rest);
}

/// Builds these nodes, of which none has been vectorised.
Translated build_as_they_are(const Network& network, const proto::GraphProto& nodes,
                             const std::vector<int>& origins, const std::vector<Var>& inputs,
                             bool training) {
  Translator translator(network, network.graph(), inputs, training);
  Translated translated;
  for (int i = 0; i < nodes.node_size(); ++i) {
    const int origin = origins.empty() ? i : origins[i];
    const bool is_added = origin == Rewritten::kAdded;
    translator.run(nodes.node(i), is_added ? nullptr : &network.sites[origin]);
    if (is_added) continue;
    const Value& result = translator.value(nodes.node(i).output(0));
    translated.results.push_back(result.active ? result.var : Var());
  }
  for (const auto& output : network.graph().output()) {
    translated.outputs.push_back(translator.expression(output.name()));
  }
  return translated;
}

/// Builds the file's own nodes, with no regard for a batch.
Translated build_file(const Network& network, const std::vector<Var>& inputs, bool training) {
  const proto::GraphProto& graph = network.graph();
  const bool reads_shapes = std::ranges::any_of(
      graph.node(), [](const auto& node) { return slot_of(node, 0) == Slot::spec; });
  const bool has_fixed_batch = graph.input_size() == 1 && declared_batch(graph) > 0;
  return build_as_they_are(network, graph, {},
                           reads_shapes || has_fixed_batch ? pinned(inputs) : inputs, training);
}

Translated build_vectorized(const Network& network, const Vectorized& vectorized,
                            const std::vector<Var>& inputs, bool training) {
  Translator translator(network, network.graph(), inputs, training);
  const auto& [nodes, origins] = vectorized.nodes;
  for (int i = 0; i < nodes.node_size(); ++i) {
    const proto::NodeProto& node = nodes.node(i);
    translator.set_batch_leads(i < vectorized.with_leading_batch);
    if (origins[i] != Rewritten::kAdded) {
      translator.run(node, &network.sites[origins[i]]);
    } else if (node.output(0) == vectorized.zeros) {
      translator.define(vectorized.zeros, zero_for_each(inputs[0]));
    } else {
      translator.run(node);
    }
  }

  Translated translated;
  for (const proto::NodeProto& node : network.graph().node()) {
    Var& result = translated.results.emplace_back();
    const auto found = vectorized.values.find(node.output(0));
    if (found == vectorized.values.end() || node.output(0).empty()) continue;
    result = translator.expression(found->second.name);
    if (found->second.is_split) result = merged(result);
  }
  for (const std::string& name : vectorized.outputs) {
    translated.outputs.push_back(translator.expression(name));
  }
  return translated;
}

/// Joins one value of each example. With no place, along a new first axis.
Var stacked(std::vector<Var> parts, const std::optional<Place>& place) {
  Shape shape = parts[0].shape();
  const Index runs =
      place ? Shape(std::span(shape).first(place->axis)).product() * place->outer : 1;
  for (Var& part : parts) part = reshape(part, {runs, runs > 0 ? shape.product() / runs : 0});
  if (place) {
    shape[place->axis] *= std::ssize(parts);
  } else {
    shape.push_back(std::ssize(parts));
    std::rotate(shape.begin(), shape.end() - 1, shape.end());
  }
  return reshape(concat(parts, 1), shape);
}

/// For a graph that cannot be vectorised.
Translated build_one_by_one(const Network& network, Example& example,
                            const std::vector<Var>& inputs, bool training) {
  const std::vector<Var> whole = pinned(inputs);
  const auto& [nodes, origins] = example.graph.nodes;
  std::vector<Translated> all;
  for (Index n = 0; n < batch_of(inputs); ++n) {
    std::vector<Var> own = whole;
    for (Var& x : own) x = slice(x, {.axes = 0, .begin = n, .end = n + 1});
    all.push_back(build_as_they_are(network, nodes, origins, own, training));
  }
  const auto of_each = [&](std::vector<Var> Translated::* list, std::size_t i) {
    std::vector<Var> parts(all.size());
    std::ranges::transform(all, parts.begin(), [&](Translated& one) { return (one.*list)[i]; });
    return parts;
  };

  Translated translated = all[0];
  for (std::size_t i = 0; i < translated.results.size(); ++i) {
    Var& result = translated.results[i];
    if (result) result = merged(stacked(of_each(&Translated::results, i), {}));
  }
  const Places& places = example.graph.outputs;
  for (int i = 0; i < network.graph().output_size(); ++i) {
    const std::string& name = network.graph().output(i).name();
    if (!example.trace.value(name).active) continue;
    translated.outputs[i] =
        stacked(of_each(&Translated::outputs, i),
                places.contains(name) ? std::optional(places.at(name)) : std::nullopt);
  }
  return translated;
}

/// `inputs` have been checked.
Translated build_batch(const Network& network, std::vector<Var> inputs, bool training) {
  const proto::GraphProto& graph = network.graph();
  const std::optional<Index> own = declared_batch(graph);
  const Index batch = batch_of(inputs);
  if (!own || batch == 0) return build_file(network, inputs, training);

  std::unique_ptr<Example> example;
  try {
    example = example_of(network, graph, inputs);
  } catch (const Error& error) {
    // Nothing says that the first axes of several inputs, or an open one, are a batch.
    if (*own < 0 || *own == batch || inputs.size() > 1)
      return build_file(network, inputs, training);
    build_file(network, with_batch(inputs, *own), false);  // Throws if the fault is another.
    refuse<Unsupported>("{}, so the model takes only its own batch size of {}, and not {}",
                        error.what(), *own, batch);
  }

  std::optional<Vectorized> vectorized;
  try {
    vectorized = vectorize(graph, example->graph, example->trace);
  } catch (const Unsupported&) {
    if (*own == batch) return build_file(network, inputs, training);
    return build_one_by_one(network, *example, inputs, training);
  }
  const auto is_split = [](const auto& value) { return value.second.is_split; };
  if (example->trace.fixes_extents() || std::ranges::any_of(vectorized->values, is_split)) {
    std::ranges::transform(inputs, inputs.begin(), with_pinned_examples);
  }
  example.reset();
  return build_vectorized(network, *vectorized, inputs, training);
}

}  // namespace

Translated translate(const Network& network, const std::vector<Var>& inputs, bool training) {
  const proto::GraphProto& graph = network.graph();
  expect(std::ssize(inputs) == graph.input_size(), "it takes {} inputs, got {}", graph.input_size(),
         inputs.size());
  std::vector<Var> checked(inputs.size());
  for (int i = 0; i < graph.input_size(); ++i) {
    checked[i] = as_input(inputs[i], graph.input(i), network.dtype);
  }
  return build_batch(network, std::move(checked), training);
}

}  // namespace gradine::io::onnx
