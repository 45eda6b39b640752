// Constants and shape arithmetic: operators whose results are known while the network is built.
#include <cmath>
#include <numeric>

#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

using proto::AttributeProto;

std::vector<double> stretched(const Tensor& x, const Shape& shape) {
  return ops::broadcast(x, shape).values();
}

template <class Relation>
Value compared(Node& node) {
  return combined(node.known(0), node.known(1), DType::u8, Relation());
}

Value import_constant(Node& node) {
  expect(node.message().attribute_size() == 1, "it has {} attributes, expected one",
         node.message().attribute_size());
  const AttributeProto& value = node.message().attribute(0);
  switch (value.type()) {
    case AttributeProto::TENSOR: return decode(value.t(), node.reals());
    case AttributeProto::FLOAT: return known_tensor({}, node.reals(), {value.f()});
    case AttributeProto::FLOATS:
      return known_tensor({value.floats_size()}, node.reals(),
                          {value.floats().begin(), value.floats().end()});
    case AttributeProto::INT: return ops::reshape(known_integers({value.i()}), Shape());
    case AttributeProto::INTS: return known_integers(node.list(value.name()));
    default: refuse<Unsupported>("{} is not supported", excerpt(value.name()));
  }
}

Value import_constant_of_shape(Node& node) {
  const AttributeProto* given = find_attribute(node.message(), "value", AttributeProto::TENSOR);
  const Var value =
      given != nullptr ? constant(decode(given->t(), node.reals())) : constant(0, node.reals());
  return broadcast(reshape(value, {}), to_shape(node.known_list(0)));
}

Value import_shape(Node& node) {
  const Shape shape = node.nominal_shape(0);
  const auto bound = [&](std::string_view name, Index otherwise) {
    const Index axis = node.integer(name, otherwise);
    return shape.begin() +
           std::clamp<Index>(axis < 0 ? axis + shape.size() : axis, 0, shape.size());
  };
  const Index* const start = bound("start", 0);
  return known_integers({start, std::max(start, bound("end", shape.size()))});
}

Value import_size(Node& node) {
  return ops::reshape(known_integers({node.nominal_shape(0).product()}), Shape());
}

Value import_range(Node& node) {
  const DType dtype = node.known(0).dtype();
  const double start = node.known_number(0, 0);
  const double step = node.known_number(2, 0);
  const double count = std::ceil((node.known_number(1, NAN) - start) / step);
  expect(std::isfinite(count), "its bounds and its step give no finite range");
  const auto size = static_cast<Index>(std::clamp<double>(count, 0, kMaxExtent));
  expect_small(size);
  std::vector<double> values(size);
  for (Index i = 0; i < size; ++i) values[i] = start + i * step;
  return known_tensor({size}, dtype, values);
}

Value import_mod(Node& node) {
  const bool follows_divisor = node.integer("fmod", 0) == 0;
  return combined(node.known(0), node.known(1), node.known(0).dtype(), [&](double a, double b) {
    expect(b != 0 || !node.holds_integers(0), "it divides an integer by 0");
    const double rest = std::fmod(a, b);
    return follows_divisor && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  });
}

Value import_where(Node& node) {
  const Tensor condition = node.known(0);
  const Shape shape =
      common_shape(condition.shape(), common_shape(node.known(1).shape(), node.known(2).shape()));
  expect_small(shape.product());
  const std::vector<double> holds = stretched(condition, shape);
  const std::vector<double> otherwise = stretched(node.known(2), shape);
  std::vector<double> values = stretched(node.known(1), shape);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (holds[i] == 0) values[i] = otherwise[i];
  }
  return known_tensor(shape, node.known(1).dtype(), values);
}

Value import_reduce_prod(Node& node) {
  const Tensor x = node.known(0);
  const Integers axes = resolved_axes(node.list("axes", 1), x.rank());
  if (axes.empty() && node.integer("noop_with_empty_axes", 0) != 0) return x;
  expect<Unsupported>(axes.empty() || std::ssize(axes) == x.rank(),
                      "it is supported only over all axes");
  const std::vector<double> values = x.values();
  return known_tensor(Shape::filled(node.integer("keepdims", 1) != 0 ? x.rank() : 0, 1), x.dtype(),
                      {std::accumulate(values.begin(), values.end(), 1.0, std::multiplies())});
}

}  // namespace

Shape common_shape(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return common_shape(b, a);
  Shape common = a;
  for (int i = 0; i < b.size(); ++i) {
    Index& extent = common[a.size() - b.size() + i];
    expect(extent == 1 || b[i] == 1 || extent == b[i], "the shapes {} and {} do not broadcast",
           to_string(a), to_string(b));
    if (extent == 1) extent = b[i];
  }
  return common;
}

Tensor mapped(const Tensor& x, const std::function<double(double)>& f) {
  std::vector<double> values = x.values();
  std::ranges::transform(values, values.begin(), f);
  return known_tensor(x.shape(), x.dtype(), values);
}

Tensor combined(const Tensor& a, const Tensor& b, DType result,
                const std::function<double(double, double)>& f) {
  const Shape shape = common_shape(a.shape(), b.shape());
  expect_small(shape.product());
  std::vector<double> values = stretched(a, shape);
  std::ranges::transform(values, stretched(b, shape), values.begin(), f);
  return known_tensor(shape, result, values);
}

std::vector<Importer> known_importers() {
  return {
      {"Ceil", "k",
       [](Node& n) -> Value { return mapped(n.known(0), [](double a) { return std::ceil(a); }); }},
      {"Constant", "k", import_constant},
      {"ConstantOfShape", "k", import_constant_of_shape, true},
      {"Equal", "k", compared<std::equal_to<>>},
      {"Floor", "k",
       [](Node& n) -> Value { return mapped(n.known(0), [](double a) { return std::floor(a); }); }},
      {"Greater", "k", compared<std::greater<>>},
      {"Less", "k", compared<std::less<>>},
      {"Mod", "k", import_mod},
      {"Not", "k",
       [](Node& n) -> Value { return mapped(n.known(0), [](double a) { return a == 0; }); }},
      {"Range", "k", import_range},
      {"ReduceProd", "k", import_reduce_prod},
      {"Shape", "t", import_shape},
      {"Size", "t", import_size},
      {"Where", "k", import_where},
  };
}

}  // namespace gradine::io::onnx
