// Operators that make a tensor from attributes and shapes alone.
#include <cmath>

#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

using proto::AttributeProto;

Value import_constant(Node& node) {
  expect(node.message().attribute_size() == 1, "it has {} attributes, expected one",
         node.message().attribute_size());
  const AttributeProto& value = node.message().attribute(0);
  switch (value.type()) {
    case AttributeProto::TENSOR: return decode(value.t());
    case AttributeProto::FLOAT: return known_tensor({}, DType::f32, {value.f()});
    case AttributeProto::FLOATS:
      return known_tensor({value.floats_size()}, DType::f32,
                          {value.floats().begin(), value.floats().end()});
    case AttributeProto::INT: return ops::reshape(known_integers({value.i()}), Shape());
    case AttributeProto::INTS: return known_integers(node.list(value.name()));
    default: refuse<Unsupported>("{} is not supported", excerpt(value.name()));
  }
}

Value import_constant_of_shape(Node& node) {
  const AttributeProto* given = find_attribute(node.message(), "value", AttributeProto::TENSOR);
  Value value = given != nullptr ? decode(given->t()) : known_tensor({}, DType::f32, {0});
  const Var one = node.as_type(value.expression(node.reals()), value.known.dtype());
  return broadcast(reshape(one, {}), to_shape(node.known_list(0)));
}

Value import_shape(Node& node) {
  node.fix_extents();
  const Shape shape = node.shape(0);
  const auto bound = [&](std::string_view name, Index otherwise) {
    const Index axis = node.integer(name, otherwise);
    return shape.begin() +
           std::clamp<Index>(axis < 0 ? axis + shape.size() : axis, 0, shape.size());
  };
  const Index* const start = bound("start", 0);
  return known_integers({start, std::max(start, bound("end", shape.size()))});
}

Value import_size(Node& node) {
  node.fix_extents();
  return ops::reshape(known_integers({node.shape(0).product()}), Shape());
}

/// As in ONNX Runtime, each element is the one before plus the step, in their own type.
template <class T>
Tensor range_of(const Node& node) {
  const auto number = [&](int position) {
    const std::vector<T> values = elements_of<T>(node.known(position));
    expect(values.size() == 1, "input {} has {} values, expected one", position, values.size());
    return values[0];
  };
  const T start = number(0);
  const T limit = number(1);
  const T step = number(2);
  std::conditional_t<std::is_integral_v<T>, T, double> span{};
  if constexpr (std::is_integral_v<T>) {
    expect(!__builtin_sub_overflow(limit, start, &span), "its bounds are too far apart");
  } else {
    span = double{limit} - start;
  }
  const double count = std::ceil(static_cast<double>(span) / step);
  expect(std::isfinite(count), "its bounds and its step give no finite range");
  const auto size = static_cast<Index>(std::clamp<double>(count, 0, kMaxExtent));
  node.spend(size);
  const Tensor range = Tensor::empty(Spec({size}, dtype_of<T>()));
  T* const values = range.mutable_data<T>();
  for (Index i = 0; i < size; ++i) values[i] = i == 0 ? start : values[i - 1] + step;
  return ops::reorder(range, Spec({size}, node.known(0).dtype()));
}

Value import_range(Node& node) {
  if (node.holds_integers(0)) return range_of<Index>(node);
  return node.known(0).dtype() == DType::f64 ? range_of<double>(node) : range_of<float>(node);
}

}  // namespace

std::vector<Importer> known_importers() {
  return {
      {"Constant", "k", import_constant}, {"ConstantOfShape", "k", import_constant_of_shape},
      {"Range", "k", import_range},       {"Shape", "t", import_shape},
      {"Size", "t", import_size},
  };
}

}  // namespace gradine::io::onnx
