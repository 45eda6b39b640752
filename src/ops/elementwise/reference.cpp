#include "ops/elementwise/reference.h"

#include <cmath>
#include <numbers>

#include "ops/common/reference.h"
#include "ops/elementwise/formula.h"

namespace gradine::reference {
namespace {

using Real = double;
using std::numbers::pi;

/// Takes an element of each input, and then the formula's constants.
using Function = std::variant<Real (*)(Real), Real (*)(Real, Real), Real (*)(Real, Real, Real),
                              Real (*)(Real, Real, Real, Real)>;
using Arguments = std::array<Real, 4>;

struct Definition {
  std::string_view name;
  std::array<Function, 2> outputs;
};

Real logistic(Real x) { return 1 / (1 + std::exp(-x)); }
Real clamped(Real x, Real min, Real max) { return std::min(std::max(x, min), max); }
Real leaky(Real x, Real slope) { return x > 0 ? x : slope * x; }
Real normal_cdf(Real x) { return std::erfc(-x / std::sqrt(2)) / 2; }
Real gelu_tanh(Real x) { return std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x)); }

Real silu_slope(Real x) { return logistic(x) + x * logistic(x) * logistic(-x); }
Real gelu_slope(Real x) { return normal_cdf(x) + x * std::exp(-x * x / 2) / std::sqrt(2 * pi); }

Real tanh_gelu_slope(Real x) {
  const Real t = gelu_tanh(x);
  return (1 + t) / 2 + x / 2 * (1 - t * t) * std::sqrt(2 / pi) * (1 + 3 * 0.044715 * x * x);
}

Real hard_swish_backward(Real x, Real dy) {
  if (x <= -3) return 0;
  return x >= 3 ? dy : dy * (2 * x + 3) / 6;
}

/// What the greater of two gets, if that is the first.
Real first_share(Real a, Real b, Real dy) {
  if (a == b) return dy / 2;
  return a < b ? 0 : dy;
}

Real second_share(Real a, Real b, Real dy) { return first_share(b, a, dy); }

Real pow_da(Real a, Real b, Real dy) { return b == 0 ? 0 : dy * b * std::pow(a, b - 1); }

Real pow_db(Real a, Real b, Real dy) {
  return dy * (a == 0 && b >= 0 ? 0 : std::pow(a, b) * std::log(a));
}

Real python_remainder(Real a, Real b) {
  const Real rest = std::fmod(a, b);
  return rest != 0 && std::signbit(rest) != std::signbit(b) ? rest + b : rest;
}

Real c_quotient(Real a, Real b) { return b == 0 ? a / b : std::round((a - std::fmod(a, b)) / b); }

Real python_quotient(Real a, Real b) {
  return c_quotient(a, b) - (python_remainder(a, b) != std::fmod(a, b) ? 1 : 0);
}

Real unchanged(Real /*a*/, Real /*b*/, Real dy) { return dy; }

constexpr auto kDefinitions = std::to_array<Definition>({
    {"relu", {[](Real x) { return x < 0 ? 0 : x; }}},
    {"relu_backward", {[](Real x, Real dy) { return x <= 0 ? 0 : dy; }}},
    {"relu6", {[](Real x) { return clamped(x, 0, 6); }}},
    {"relu6_backward", {[](Real x, Real dy) { return x > 0 && x < 6 ? dy : 0; }}},
    {"leaky_relu", {leaky}},
    {"leaky_relu_backward", {[](Real x, Real dy, Real slope) { return x > 0 ? dy : slope * dy; }}},
    {"prelu", {leaky}},
    {"prelu_backward",
     {[](Real x, Real slope, Real dy) { return x > 0 ? dy : slope * dy; },
      [](Real x, Real, Real dy) { return x > 0 ? 0 : x * dy; }}},
    {"sigmoid", {logistic}},
    {"sigmoid_backward", {[](Real y, Real dy) { return dy * y * (1 - y); }}},
    {"tanh", {[](Real x) { return std::tanh(x); }}},
    {"tanh_backward", {[](Real y, Real dy) { return dy * (1 - y * y); }}},
    {"silu", {[](Real x) { return x * logistic(x); }}},
    {"silu_backward", {[](Real x, Real dy) { return dy * silu_slope(x); }}},
    {"gelu", {[](Real x) { return x * normal_cdf(x); }}},
    {"gelu_backward", {[](Real x, Real dy) { return dy * gelu_slope(x); }}},
    {"tanh_gelu", {[](Real x) { return x / 2 * (1 + gelu_tanh(x)); }}},
    {"tanh_gelu_backward", {[](Real x, Real dy) { return dy * tanh_gelu_slope(x); }}},
    {"hard_sigmoid", {[](Real x) { return clamped(x + 3, 0, 6) / 6; }}},
    {"hard_sigmoid_backward", {[](Real x, Real dy) { return std::abs(x) < 3 ? dy / 6 : 0; }}},
    {"hard_swish", {[](Real x) { return x * (clamped(x + 3, 0, 6) / 6); }}},
    {"hard_swish_backward", {hard_swish_backward}},
    {"clip", {clamped}},
    {"clip_backward",
     {[](Real x, Real dy, Real min, Real max) { return x >= min && x <= max ? dy : 0; }}},
    {"neg", {[](Real x) { return -x; }}},
    {"abs", {[](Real x) { return std::abs(x); }}},
    {"abs_backward", {[](Real x, Real dy) { return dy * ((x > 0) - (x < 0)); }}},
    {"exp", {[](Real x) { return std::exp(x); }}},
    {"log", {[](Real x) { return std::log(x); }}},
    {"sqrt", {[](Real x) { return std::sqrt(x); }}},
    {"sqrt_backward", {[](Real y, Real dy) { return dy / (2 * y); }}},
    {"erf", {[](Real x) { return std::erf(x); }}},
    {"erf_backward", {[](Real x, Real dy) { return dy * 2 / std::sqrt(pi) * std::exp(-x * x); }}},
    {"sin", {[](Real x) { return std::sin(x); }}},
    {"cos", {[](Real x) { return std::cos(x); }}},
    {"floor", {[](Real x) { return std::floor(x); }}},
    {"ceil", {[](Real x) { return std::ceil(x); }}},
    {"trunc", {[](Real x) { return std::trunc(x); }}},
    {"round", {[](Real x) { return std::nearbyint(x); }}},
    {"add", {[](Real a, Real b) { return a + b; }}},
    {"sub", {[](Real a, Real b) { return a - b; }}},
    {"mul", {[](Real a, Real b) { return a * b; }}},
    {"mul_backward",
     {[](Real, Real b, Real dy) { return dy * b; }, [](Real a, Real, Real dy) { return dy * a; }}},
    {"div", {[](Real a, Real b) { return a / b; }}},
    {"div_backward",
     {[](Real, Real b, Real dy) { return dy / b; },
      [](Real a, Real b, Real dy) { return -dy * (a / b / b); }}},
    {"floor_divide", {python_quotient}},
    {"remainder", {python_remainder}},
    {"remainder_backward",
     {unchanged, [](Real a, Real b, Real dy) { return -dy * python_quotient(a, b); }}},
    {"fmod", {[](Real a, Real b) { return std::fmod(a, b); }}},
    {"fmod_backward", {unchanged, [](Real a, Real b, Real dy) { return -dy * c_quotient(a, b); }}},
    {"maximum", {[](Real a, Real b) { return std::isnan(b) ? b : std::max(a, b); }}},
    {"maximum_backward", {first_share, second_share}},
    {"minimum", {[](Real a, Real b) { return std::isnan(b) ? b : std::min(a, b); }}},
    {"minimum_backward", {second_share, first_share}},
    {"pow", {[](Real a, Real b) { return std::pow(a, b); }}},
    {"pow_backward", {pow_da, pow_db}},
    {"equal", {[](Real a, Real b) -> Real { return a == b; }}},
    {"not_equal", {[](Real a, Real b) -> Real { return a != b; }}},
    {"less", {[](Real a, Real b) -> Real { return a < b; }}},
    {"less_equal", {[](Real a, Real b) -> Real { return a <= b; }}},
    {"greater", {[](Real a, Real b) -> Real { return a > b; }}},
    {"greater_equal", {[](Real a, Real b) -> Real { return a >= b; }}},
    {"logical_and", {[](Real a, Real b) -> Real { return a != 0 && b != 0; }}},
    {"logical_or", {[](Real a, Real b) -> Real { return a != 0 || b != 0; }}},
    {"logical_xor", {[](Real a, Real b) -> Real { return (a == 0) != (b == 0); }}},
    {"logical_not", {[](Real x) -> Real { return x == 0; }}},
    {"is_nan", {[](Real x) -> Real { return std::isnan(x); }}},
    {"is_inf", {[](Real x) -> Real { return std::isinf(x); }}},
    {"where", {[](Real condition, Real a, Real b) -> Real { return condition != 0 ? a : b; }}},
});

Real evaluate(const Function& function, const Arguments& v) {
  switch (function.index()) {
    case 0: return std::get<0>(function)(v[0]);
    case 1: return std::get<1>(function)(v[0], v[1]);
    case 2: return std::get<2>(function)(v[0], v[1], v[2]);
    default: return std::get<3>(function)(v[0], v[1], v[2], v[3]);
  }
}

const Definition& definition_of(const Formula& formula) {
  const auto found = std::ranges::find(kDefinitions, formula.name, &Definition::name);
  require<Unsupported>(found != kDefinitions.end(), "{} has no reference", formula.name);
  return *found;
}

/// With the constants in their places after the inputs.
Arguments arguments_of(const Formula& formula, std::size_t inputs) {
  Arguments arguments{};
  std::copy_n(formula.constants.begin(), arguments.size() - inputs, arguments.begin() + inputs);
  return arguments;
}

/// An output that broadcasts to `shape` gets the sum of the values that meet it.
void evaluate_all(const Signature& call, const Shape& shape, const std::vector<Array>& inputs,
                  const std::vector<Array>& outputs) {
  const Formula formula = formula_of(call);
  const Definition& definition = definition_of(formula);
  Arguments arguments = arguments_of(formula, inputs.size());
  for_each_index(shape, [&](const Dims& index) {
    for (std::size_t i = 0; i < inputs.size(); ++i) arguments[i] = inputs[i].broadcast_at(index);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i]) outputs[i].broadcast_at(index) += evaluate(definition.outputs[i], arguments);
    }
  });
}

}  // namespace

double apply_formula(const Formula& formula, const std::vector<double>& inputs) {
  Arguments arguments = arguments_of(formula, inputs.size());
  std::ranges::copy(inputs, arguments.begin());
  return evaluate(definition_of(formula).outputs[0], arguments);
}

void elementwise(const Arrays& arrays) {
  std::vector<Array> inputs = arrays.inputs;
  std::vector<Array> outputs = arrays.outputs;
  const bool has_gradients = outputs.size() > 1;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!arrays.signature.op->inputs[i].per_channel) continue;
    inputs[i].shape = along_channels(inputs[0].shape, inputs[i].count());
    if (has_gradients) outputs[i].shape = inputs[i].shape;
  }
  const Shape whole = (has_gradients ? inputs.back() : outputs[0]).shape;
  evaluate_all(arrays.signature, whole, inputs, outputs);
  wrap_integers(arrays);
}

void where_backward(const Arrays& arrays) {
  const Array& dy = arrays.inputs[1];
  for_each_index(dy.shape, [&](const Dims& index) {
    const Array& chosen = arrays.outputs[arrays.inputs[0].broadcast_at(index) != 0 ? 0 : 1];
    if (chosen) chosen.broadcast_at(index) += dy.at(index);
  });
}

}  // namespace gradine::reference
