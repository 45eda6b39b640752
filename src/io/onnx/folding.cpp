// Arithmetic on tensors that are known while the network is built. Its results become extents,
// where the last bit counts: 1369 ** 0.5 must not be 36.999996. So it is done here and not by the
// kernels. Reals are computed in f64 and rounded to the file's type, and integers wrap around in
// theirs.
#include <cmath>
#include <map>
#include <numeric>

#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

template <class T>
std::vector<T> stretched(const Tensor& x, const Shape& shape) {
  return elements_of<T>(ops::broadcast(x, shape));
}

Tensor tensor_of(const Shape& shape, DType dtype, const std::vector<double>& values) {
  return known_tensor(shape, dtype, values);
}

Tensor tensor_of(const Shape& shape, DType dtype, Integers values) {
  if (dtype == DType::i32) {
    for (Index& value : values) value = static_cast<std::int32_t>(value);
  }
  return ops::reorder(ops::reshape(known_integers(values), shape), Spec(shape, dtype));
}

/// A function of two numbers. One of a single number ignores the second.
struct Formula {
  double (*real)(double, double);
  /// Null if integers count as reals.
  Index (*whole)(Index, Index) = nullptr;
  bool gives_truth = false;

  double operator()(double a, double b) const { return real(a, b); }
  Index operator()(Index a, Index b) const { return whole(a, b); }
};

template <class Operator>
constexpr Formula kWrapping{[](double a, double b) { return Operator()(a, b); },
                            [](Index a, Index b) -> Index {
                              return Operator()(static_cast<std::uint64_t>(a),
                                                static_cast<std::uint64_t>(b));
                            }};

template <class Relation>
constexpr Formula kComparing{[](double a, double b) -> double { return Relation()(a, b); },
                             [](Index a, Index b) -> Index { return Relation()(a, b); }, true};

template <double (*function)(double)>
constexpr Formula kOfReal{[](double a, double) { return function(a); }};

constexpr Formula kPlus = kWrapping<std::plus<>>;
constexpr Formula kTimes = kWrapping<std::multiplies<>>;
constexpr Formula kLarger{[](double a, double b) { return std::isnan(b) ? b : std::max(a, b); },
                          [](Index a, Index b) { return std::max(a, b); }};
constexpr Formula kSmaller{[](double a, double b) { return std::isnan(b) ? b : std::min(a, b); },
                           [](Index a, Index b) { return std::min(a, b); }};

Index negated(Index a, Index /*unused*/ = 0) { return kTimes(a, Index{-1}); }

/// Rounded towards zero.
Index whole_quotient(Index a, Index b) {
  expect(b != 0, "it divides an integer by 0");
  return b == -1 ? negated(a) : a / b;
}

/// It has the sign of `a`.
Index whole_rest(Index a, Index b) { return kPlus(a, negated(kTimes(whole_quotient(a, b), b))); }

/// From the rest that has the dividend's sign to the one that has the divisor's.
template <class T>
T towards_divisor(T rest, T divisor) {
  return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

Index whole_power(Index base, Index exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  Index power = 1;
  for (; exponent != 0; exponent /= 2, base = kTimes(base, base)) {
    if (exponent % 2 != 0) power = kTimes(power, base);
  }
  return power;
}

constexpr Formula kQuotient{[](double a, double b) { return a / b; }, whole_quotient};
constexpr Formula kRest{[](double a, double b) { return std::fmod(a, b); }, whole_rest};
constexpr Formula kModulo{[](double a, double b) { return towards_divisor(std::fmod(a, b), b); },
                          [](Index a, Index b) { return towards_divisor(whole_rest(a, b), b); }};

/// The result has the type of `a`, unless it is a truth value.
Tensor applied(const Formula& formula, const Tensor& a, const Tensor& b) {
  const Shape shape = common_shape(a.shape(), b.shape());
  expect_small(shape.product());
  const auto compute = [&]<class T>(T /*type*/) {
    std::vector<T> values = stretched<T>(a, shape);
    std::ranges::transform(values, stretched<T>(b, shape), values.begin(), formula);
    return tensor_of(shape, formula.gives_truth ? DType::u8 : a.dtype(), values);
  };
  const bool is_whole = !is_floating(a.dtype()) && !is_floating(b.dtype());
  return is_whole && formula.whole != nullptr ? compute(Index()) : compute(0.0);
}

using Fold = std::function<Tensor(const Node&)>;

Fold of_one(const Formula& formula) {
  return [formula](const Node& node) {
    const Tensor x = node.known(0);
    return applied(formula, x, x);
  };
}

/// Joins all inputs from the left.
Fold of_all(const Formula& formula) {
  return [formula](const Node& node) {
    Tensor y = node.known(0);
    for (int i = 1; i < node.input_count(); ++i) {
      node.spend(y.count());
      y = applied(formula, y, node.known(i));
    }
    return y;
  };
}

Fold of_two(const Formula& formula) {
  return [formula](const Node& node) {
    expect(node.input_count() == 2, "it has {} inputs, expected 2", node.input_count());
    return applied(formula, node.known(0), node.known(1));
  };
}

/// A reduction. Over no elements it gives `neutral`, without which that is an error.
Fold over_axes(const Formula& formula, std::optional<int> neutral = {}) {
  return [formula, neutral](const Node& node) {
    const Tensor x = node.known(0);
    expect<Unsupported>(x.dtype() != DType::u8, "it is not supported for booleans");
    const Integers axes = reduced_axes(node);
    Shape shape;
    Dims order;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const bool stays = std::ranges::count(axes, axis) == 0;
      if (stays) order.push_back(axis);
      if (stays || node.integer("keepdims", 1) != 0) shape.push_back(stays ? x.shape()[axis] : 1);
    }
    for (const Index axis : axes) order.push_back(axis);
    expect_small(shape.product());
    expect(neutral || x.count() > 0 || shape.product() == 0, "it reduces an empty axis");
    const auto compute = [&]<class T>(T empty) {
      const std::vector<T> all = elements_of<T>(ops::permute(x, {}, {order}));
      std::vector<T> values(shape.product(), empty);
      for (auto row = all.begin(); T & value : values) {
        if (all.empty()) break;
        const auto end = row + all.size() / values.size();
        value = std::accumulate(row + 1, end, *row, formula);
        row = end;
      }
      return tensor_of(shape, x.dtype(), values);
    };
    const Index empty = neutral.value_or(0);
    return is_floating(x.dtype()) ? compute(static_cast<double>(empty)) : compute(empty);
  };
}

Tensor fold_mean(const Node& node) {
  const Tensor total = over_axes(kPlus, 0)(node);
  const Index count = node.shape(0).product() / std::max<Index>(total.count(), 1);
  return applied(kQuotient, total, tensor_of({}, DType::i64, Integers{count}));
}

Tensor fold_clip(const Node& node) {
  Tensor y = node.known(0);
  if (node.has(1)) y = applied(kLarger, y, ops::reshape(node.known(1), Shape()));
  if (node.has(2)) y = applied(kSmaller, y, ops::reshape(node.known(2), Shape()));
  return y;
}

Tensor fold_mod(const Node& node) {
  return of_two(node.integer("fmod", 0) == 0 ? kModulo : kRest)(node);
}

Tensor fold_where(const Node& node) {
  const Tensor condition = node.known(0);
  const Tensor chosen = node.known(1);
  const Shape shape = common_shape(condition.shape(), common_shape(chosen.shape(), node.shape(2)));
  expect_small(shape.product());
  const Integers holds = stretched<Index>(condition, shape);
  const auto compute = [&]<class T>(T /*type*/) {
    const std::vector<T> otherwise = stretched<T>(node.known(2), shape);
    std::vector<T> values = stretched<T>(chosen, shape);
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (holds[i] == 0) values[i] = otherwise[i];
    }
    return tensor_of(shape, chosen.dtype(), values);
  };
  return is_floating(chosen.dtype()) ? compute(0.0) : compute(Index());
}

const std::map<std::string_view, Fold>& all_folds() {
  static const std::map<std::string_view, Fold> all{
      {"Abs",
       of_one({kOfReal<std::fabs>.real, [](Index a, Index) { return a < 0 ? negated(a) : a; }})},
      {"Add", of_two(kPlus)},
      {"Ceil", of_one(kOfReal<std::ceil>)},
      {"Clip", fold_clip},
      {"Div", of_two(kQuotient)},
      {"Equal", of_two(kComparing<std::equal_to<>>)},
      {"Exp", of_one(kOfReal<std::exp>)},
      {"Floor", of_one(kOfReal<std::floor>)},
      {"Greater", of_two(kComparing<std::greater<>>)},
      {"GreaterOrEqual", of_two(kComparing<std::greater_equal<>>)},
      {"Less", of_two(kComparing<std::less<>>)},
      {"LessOrEqual", of_two(kComparing<std::less_equal<>>)},
      {"Log", of_one(kOfReal<std::log>)},
      {"Max", of_all(kLarger)},
      {"Min", of_all(kSmaller)},
      {"Mod", fold_mod},
      {"Mul", of_two(kTimes)},
      {"Neg", of_one({[](double a, double) { return -a; }, negated})},
      {"Not", of_one({[](double a, double) -> double { return a == 0; }})},
      {"Pow", of_two({[](double a, double b) { return std::pow(a, b); }, whole_power})},
      {"Reciprocal", of_one({[](double a, double) { return 1 / a; }})},
      {"ReduceMax", over_axes(kLarger)},
      {"ReduceMean", fold_mean},
      {"ReduceMin", over_axes(kSmaller)},
      {"ReduceProd", over_axes(kTimes, 1)},
      {"ReduceSum", over_axes(kPlus, 0)},
      {"Round", of_one(kOfReal<std::nearbyint>)},
      {"Sqrt", of_one(kOfReal<std::sqrt>)},
      {"Sub", of_two(kWrapping<std::minus<>>)},
      {"Sum", of_all(kPlus)},
      {"Where", fold_where},
  };
  return all;
}

}  // namespace

bool is_foldable(const proto::NodeProto& node) { return all_folds().contains(node.op_type()); }

Value folded(Node& node) { return all_folds().at(node.message().op_type())(node); }

Tensor converted(const Tensor& x, DType dtype) {
  if (dtype == DType::u8) {
    return applied(kComparing<std::not_equal_to<>>, x, known_tensor({}, dtype, {0}));
  }
  if (is_floating(x.dtype()) || is_floating(dtype)) return ops::reorder(x, Spec(x.shape(), dtype));
  return tensor_of(x.shape(), dtype, elements_of<Index>(x));
}

}  // namespace gradine::io::onnx
