#include "io/onnx/batch_stacks.h"

namespace gradine::io::onnx {

Stacks::Stacks(const proto::GraphProto& graph, Translator& trace, Rewriter& out, Vectorized& result)
    : trace_(trace), out_(out), result_(result), first_input_(graph.input(0).name()) {
  for (const auto& input : graph.input()) set(input.name(), {input.name()});
}

void Stacks::set(const std::string& value, const Stacked& stacked) {
  result_.values[value] = stacked;
  (stacked.is_split ? split_ : merged_)[value] = stacked.name;
}

std::string Stacks::merged(const std::string& value) {
  if (!merged_.contains(value)) merged_.emplace(value, merge(split(value)));
  return merged_.at(value);
}

std::string Stacks::merge(const std::string& split_name) {
  const std::string rest = out_.part(out_.node("Shape", {split_name}), 2);
  return out_.node("Reshape", {split_name, out_.joined({out_.list({-1}), rest})});
}

std::string Stacks::split(const std::string& value) {
  if (split_.contains(value)) return split_.at(value);
  const Shape shape = trace_.shape(value);
  // Reshape takes an extent of 0 for something else.
  expect<Unsupported>(shape.size() < kMaxRank && shape.product() > 0,
                      "a value of shape {} cannot be given an axis for the batch",
                      to_string(shape));
  if (!merged_.contains(value)) return split_[value] = repeat(value);
  const std::string target = out_.joined({batch_among_ones(1), example_shape(value)});
  return split_[value] = out_.node("Reshape", {merged_.at(value), target});
}

std::string Stacks::repeat(const std::string& value) {
  if (result_.zeros.empty()) {
    const std::string zeros = out_.node("ConstantOfShape", {batch_among_ones(1)});
    result_.zeros = out_.node("Cast", {zeros}, {{"to", Index{proto::TensorProto::INT64}}});
  }
  return out_.node("Gather", {out_.along("Unsqueeze", value, {0}), result_.zeros});
}

std::string Stacks::aligned(const std::string& value, int rank) {
  Integers added = counting(rank - trace_.shape(value).size());
  for (Index& axis : added) ++axis;
  return out_.along("Unsqueeze", split(value), added);
}

std::string Stacks::placed(const std::string& value, const Place& place) {
  const auto [axis, outer] = place;
  const std::string shape = example_shape(value);
  const std::string before = out_.part(shape, 0, axis);
  const std::string after = out_.part(shape, axis + 1);
  const std::string open = out_.list({-1});
  const std::string run = out_.node("Div", {out_.part(shape, axis, axis + 1), out_.list({outer})});
  // As [batch, runs, the elements of a run], whose first two axes change places.
  const std::string count = out_.node("ReduceProd", {out_.joined({before, out_.list({outer})})});
  const std::string rest = out_.node("ReduceProd", {out_.joined({run, after})});
  const std::string rows =
      out_.node("Reshape", {made(value).name, out_.joined({open, count, rest})});
  const std::string turned = out_.node("Transpose", {rows}, {{"perm", Integers{1, 0, 2}}});
  return out_.node("Reshape", {turned, out_.joined({before, open, after})});
}

std::string Stacks::example_shape(const std::string& value) {
  const std::string shape = out_.node("Shape", {made(value).name});
  if (made(value).is_split) return out_.part(shape, 1);
  return out_.node("Div", {shape, batch_among_ones(trace_.shape(value).size())});
}

std::string Stacks::batch_among_ones(Index count, Index entry) {
  std::string& name = factors_[{count, entry}];
  if (!name.empty()) return name;
  if (count == 1) return name = out_.part(out_.node("Shape", {first_input_}), 0, 1);
  std::vector<std::string> factors(count, out_.list({1}));
  factors[entry] = batch_among_ones(1);
  return name = out_.joined(factors);
}

}  // namespace gradine::io::onnx
