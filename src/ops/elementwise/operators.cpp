#include <gradine/ops/elementwise.h>

#include <cmath>

#include "ops/elementwise/describe.h"
#include "ops/families.h"
#include "runtime/call.h"

namespace gradine {

template <>
inline constexpr std::array kNames<GeluForm>{"erf", "tanh"};

namespace {

using elementwise::Types;

/// The checker's data for an argument that must be positive, and for one that has kinks at ±3 or 6.
constexpr std::string_view kPositive = "uniform:0.25,4";
constexpr std::string_view kWide = "normal:0,4";

void check_bounds(const Signature& call) {
  const auto [min, max] = call.options<ClipOptions>();
  require(!std::isnan(min) && !std::isnan(max),
          "min is {} and max is {}, expected numbers or infinities", min, max);
  const DType dtype = call.inputs[0].dtype();
  require(is_floating(dtype) || (min == std::trunc(min) && max == std::trunc(max)),
          "min is {} and max is {}, expected whole numbers, since x is {}", min, max, dtype);
}

void check_form(const Signature& call) {
  const GeluForm form = call.options<GeluOptions>().form;
  require(form <= GeluForm::tanh, "form is {}, expected erf or tanh", static_cast<int>(form));
}

std::vector<elementwise::Unary> unary_functions() {
  using elementwise::Settings;
  const Settings slope{{positional({"slope", &LeakyReluOptions::slope})}, "slope=-0.5"};
  const Settings form{{positional({"form", &GeluOptions::form})}, "form=tanh", check_form};
  const Settings bounds{
      {positional({"min", &ClipOptions::min}), positional({"max", &ClipOptions::max})},
      "min=-0.5 max=1",
      check_bounds};
  return {
      {.name = "relu",
       .doc = {"max(x, 0)."},
       .gradient = {"relu_backward", {"y", "dy"}, {"dx"}},
       .backward_doc = "The gradient of `relu`. `x` may be its input or its result. It is 0 at 0.",
       .role = FusionRole::rectifier},
      {.name = "relu6",
       .doc = {"min(max(x, 0), 6)."},
       .gradient = {"relu6_backward", {"x", "dy"}, {"dx"}},
       .backward_doc = "The gradient of `relu6`. It is 0 at 0 and at 6.",
       .role = FusionRole::activation,
       .x = kWide},
      {.name = "leaky_relu",
       .doc = {"x above 0, and slope·x elsewhere."},
       .gradient = {"leaky_relu_backward", {"x", "dy"}, {"dx"}},
       .backward_doc = "The gradient of `leaky_relu`. It is the slope at 0.",
       .settings = slope,
       .role = FusionRole::activation},
      {.name = "sigmoid",
       .doc = {"1 / (1 + e⁻ˣ)."},
       .gradient = {"sigmoid_backward", {"y", "dy"}, {"dx"}},
       .backward_doc = "The gradient of `sigmoid`, from its result.",
       .y = "uniform:0,1"},
      {.name = "tanh",
       .doc = {"The hyperbolic tangent."},
       .gradient = {"tanh_backward", {"y", "dy"}, {"dx"}},
       .backward_doc = "The gradient of `tanh`, from its result.",
       .y = "uniform:-1,1"},
      {.name = "silu",
       .doc = {"x·sigmoid(x), also known as swish."},
       .gradient = {"silu_backward", {"x", "dy"}, {"dx"}},
       .backward_doc = "The gradient of `silu`.",
       .role = FusionRole::activation},
      {.name = "gelu",
       .doc =
           {"x·Φ(x), where Φ is the normal distribution function, or its approximation by tanh."},
       .gradient = {"gelu_backward", {"x", "dy"}, {"dx"}},
       .backward_doc = "The gradient of `gelu`.",
       .settings = form,
       .role = FusionRole::activation},
      {.name = "hard_sigmoid",
       .doc = {"relu6(x + 3) / 6."},
       .gradient = {"hard_sigmoid_backward", {"x", "dy"}, {"dx"}},
       .backward_doc = "The gradient of `hard_sigmoid`. It is 0 at ±3.",
       .role = FusionRole::activation,
       .x = kWide},
      {.name = "hard_swish",
       .doc = {"x·hard_sigmoid(x)."},
       .gradient = {"hard_swish_backward", {"x", "dy"}, {"dx"}},
       .backward_doc = "The gradient of `hard_swish`. It is 0 at -3 and 1 at 3.",
       .role = FusionRole::activation,
       .x = kWide},
      {.name = "clip",
       .doc = {"Limits `x` to the bounds."},
       .types = Types::numbers,
       .gradient = {"clip_backward", {"x", "dy"}, {"dx"}},
       .backward_doc = "The gradient of `clip`. It is 1 at either bound.",
       .settings = bounds,
       .role = FusionRole::activation},
      {.name = "neg",
       .doc = {"-x. It is its own backward pass."},
       .types = Types::numbers,
       .gradient = {"neg", {"dy"}, {"dx"}}},
      {.name = "abs",
       .doc = {"The absolute value."},
       .types = Types::numbers,
       .gradient = {"abs_backward", {"x", "dy"}, {"dx"}},
       .backward_doc = "The gradient of `abs`. It is 0 at 0."},
      {.name = "exp",
       .doc = {"eˣ. Its backward pass is `mul(dy, y)`.", "eˣ."},
       .gradient = {"mul", {"dy", "y"}, {"dx"}}},
      {.name = "log",
       .doc = {"The natural logarithm. Its backward pass is `div(dy, x)`.",
               "The natural logarithm."},
       .gradient = {"div", {"dy", "x"}, {"dx"}},
       .x = kPositive},
      {.name = "sqrt",
       .doc = {"The square root."},
       .gradient = {"sqrt_backward", {"y", "dy"}, {"dx"}},
       .backward_doc = "The gradient of `sqrt`, from its result.",
       .x = kPositive,
       .y = kPositive},
      {.name = "erf",
       .doc = {"The error function."},
       .gradient = {"erf_backward", {"x", "dy"}, {"dx"}},
       .backward_doc = "The gradient of `erf`."},
      {.name = "sin",
       .doc = {"The sine, in radians. Its backward pass is `mul(dy, cos(x))`.",
               "The sine, in radians."},
       .gradient = {"cos", {"x"}, {"dx"}},
       .then = {{"mul", {"dy", "dx"}, {"dx"}}},
       .x = kWide},
      {.name = "cos",
       .doc = {"The cosine, in radians. Its backward pass is `neg(mul(dy, sin(x)))`.",
               "The cosine, in radians."},
       .gradient = {"sin", {"x"}, {"dx"}},
       .then = {{"mul", {"dy", "dx"}, {"dx"}}, {"neg", {"dx"}, {"dx"}}},
       .x = kWide},
      {.name = "floor",
       .doc = {"Rounds down to a whole number."},
       .types = Types::numbers,
       .x = kWide},
      {.name = "ceil",
       .doc = {"Rounds up to a whole number."},
       .types = Types::numbers,
       .x = kWide},
      {.name = "round",
       .doc = {"Rounds to the nearest whole number, and a half to the even one."},
       .types = Types::numbers,
       .x = kWide},
      {.name = "trunc",
       .doc = {"Rounds towards 0 to a whole number."},
       .types = Types::numbers,
       .x = kWide},
  };
}

std::vector<elementwise::Binary> binary_functions() {
  return {
      {.name = "add",
       .doc = {"a + b. The gradient of each is `sum_to` of dy."},
       .types = Types::numbers_or_booleans,
       .gradient = {{"sum_to", {"dy"}, {"da"}}, {"sum_to", {"dy"}, {"db"}}},
       .role = FusionRole::sum},
      {.name = "sub",
       .doc = {"a - b. The gradient of `a` is `sum_to` of dy, and that of `b` is `neg` of such a "
               "sum."},
       .gradient = {{"sum_to", {"dy"}, {"da"}},
                    {"sum_to", {"dy"}, {"db"}},
                    {"neg", {"db"}, {"db"}}}},
      {.name = "mul",
       .doc = {"a·b."},
       .types = Types::numbers_or_booleans,
       .gradient = {{"mul_backward", {"a", "b", "dy"}, {"da", "db"}}},
       .backward_doc = "The gradients of `mul`.",
       .role = FusionRole::product},
      {.name = "div",
       .doc = {"a / b. Integers give f32."},
       .types = Types::quotient,
       .gradient = {{"div_backward", {"a", "b", "dy"}, {"da", "db"}}},
       .backward_doc = "The gradients of `div`.",
       .role = FusionRole::quotient,
       .b = kPositive},
      {.name = "floor_divide",
       .doc = {"a // b: the exact quotient, rounded down. An integer divided by 0 gives 0."},
       .a = kWide},
      {.name = "remainder",
       .doc = {"a % b, which has the sign of b. For integers it is 0 where b is."},
       .gradient = {{"remainder_backward", {"a", "b", "dy"}, {"da", "db"}}},
       .backward_doc = "The gradients of `remainder`.",
       .a = kWide},
      {.name = "fmod",
       .doc = {"C's remainder, which has the sign of a. For integers it is 0 where b is."},
       .gradient = {{"fmod_backward", {"a", "b", "dy"}, {"da", "db"}}},
       .backward_doc = "The gradients of `fmod`.",
       .a = kWide},
      {.name = "maximum",
       .doc = {"The greater, or NaN if either is.",
               "The greater, or NaN if either is. Equal operands get half of the gradient each."},
       .types = Types::numbers_or_booleans,
       .gradient = {{"maximum_backward", {"a", "b", "dy"}, {"da", "db"}}},
       .backward_doc = "The gradients of `maximum`. Equal inputs get half each."},
      {.name = "minimum",
       .doc = {"The lesser, or NaN if either is.",
               "The lesser, or NaN if either is. Equal operands get half of the gradient each."},
       .types = Types::numbers_or_booleans,
       .gradient = {{"minimum_backward", {"a", "b", "dy"}, {"da", "db"}}},
       .backward_doc = "The gradients of `minimum`. Equal inputs get half each."},
      {.name = "pow",
       .doc = {"a to the power b."},
       .gradient = {{"pow_backward", {"a", "b", "dy"}, {"da", "db"}}},
       .backward_doc = "The gradients of `pow`.",
       .a = kPositive},
  };
}

template <class Gradients>
Gradients pair_of(const std::vector<Tensor>& results) {
  return {results[0], results[1]};
}

}  // namespace

std::vector<Operator> elementwise_operators() {
  std::vector<Operator> operators;
  for (const auto& function : unary_functions()) add_operators(function, operators);
  for (const auto& function : binary_functions()) add_operators(function, operators);
  elementwise::add_prelu(operators);
  elementwise::add_logic(operators);
  return operators;
}

Tensor ops::relu(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "relu", {x}, {y}, {}, context)[0];
}

Tensor ops::relu_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                          const Context& context) {
  return call(families::elementwise, "relu_backward", {x, dy}, {dx}, {}, context)[0];
}

Tensor ops::relu6(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "relu6", {x}, {y}, {}, context)[0];
}

Tensor ops::relu6_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                           const Context& context) {
  return call(families::elementwise, "relu6_backward", {x, dy}, {dx}, {}, context)[0];
}

Tensor ops::leaky_relu(const Tensor& x, const Output& y, const LeakyReluOptions& options,
                       const Context& context) {
  return call(families::elementwise, "leaky_relu", {x}, {y}, options, context)[0];
}

Tensor ops::leaky_relu_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                                const LeakyReluOptions& options, const Context& context) {
  return call(families::elementwise, "leaky_relu_backward", {x, dy}, {dx}, options, context)[0];
}

Tensor ops::prelu(const Tensor& x, const Tensor& slope, const Output& y, const Context& context) {
  return call(families::elementwise, "prelu", {x, slope}, {y}, {}, context)[0];
}

ops::PreluGradients ops::prelu_backward(const Tensor& x, const Tensor& slope, const Tensor& dy,
                                        const Output& dx, const Output& dslope,
                                        const Context& context) {
  return pair_of<ops::PreluGradients>(
      call(families::elementwise, "prelu_backward", {x, slope, dy}, {dx, dslope}, {}, context));
}

Tensor ops::sigmoid(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "sigmoid", {x}, {y}, {}, context)[0];
}

Tensor ops::sigmoid_backward(const Tensor& y, const Tensor& dy, const Output& dx,
                             const Context& context) {
  return call(families::elementwise, "sigmoid_backward", {y, dy}, {dx}, {}, context)[0];
}

Tensor ops::tanh(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "tanh", {x}, {y}, {}, context)[0];
}

Tensor ops::tanh_backward(const Tensor& y, const Tensor& dy, const Output& dx,
                          const Context& context) {
  return call(families::elementwise, "tanh_backward", {y, dy}, {dx}, {}, context)[0];
}

Tensor ops::silu(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "silu", {x}, {y}, {}, context)[0];
}

Tensor ops::silu_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                          const Context& context) {
  return call(families::elementwise, "silu_backward", {x, dy}, {dx}, {}, context)[0];
}

Tensor ops::gelu(const Tensor& x, const Output& y, const GeluOptions& options,
                 const Context& context) {
  return call(families::elementwise, "gelu", {x}, {y}, options, context)[0];
}

Tensor ops::gelu_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                          const GeluOptions& options, const Context& context) {
  return call(families::elementwise, "gelu_backward", {x, dy}, {dx}, options, context)[0];
}

Tensor ops::hard_sigmoid(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "hard_sigmoid", {x}, {y}, {}, context)[0];
}

Tensor ops::hard_sigmoid_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                                  const Context& context) {
  return call(families::elementwise, "hard_sigmoid_backward", {x, dy}, {dx}, {}, context)[0];
}

Tensor ops::hard_swish(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "hard_swish", {x}, {y}, {}, context)[0];
}

Tensor ops::hard_swish_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                                const Context& context) {
  return call(families::elementwise, "hard_swish_backward", {x, dy}, {dx}, {}, context)[0];
}

Tensor ops::clip(const Tensor& x, const Output& y, const ClipOptions& options,
                 const Context& context) {
  return call(families::elementwise, "clip", {x}, {y}, options, context)[0];
}

Tensor ops::clip_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                          const ClipOptions& options, const Context& context) {
  return call(families::elementwise, "clip_backward", {x, dy}, {dx}, options, context)[0];
}

Tensor ops::neg(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "neg", {x}, {y}, {}, context)[0];
}

Tensor ops::abs(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "abs", {x}, {y}, {}, context)[0];
}

Tensor ops::abs_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                         const Context& context) {
  return call(families::elementwise, "abs_backward", {x, dy}, {dx}, {}, context)[0];
}

Tensor ops::exp(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "exp", {x}, {y}, {}, context)[0];
}

Tensor ops::log(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "log", {x}, {y}, {}, context)[0];
}

Tensor ops::sqrt(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "sqrt", {x}, {y}, {}, context)[0];
}

Tensor ops::sqrt_backward(const Tensor& y, const Tensor& dy, const Output& dx,
                          const Context& context) {
  return call(families::elementwise, "sqrt_backward", {y, dy}, {dx}, {}, context)[0];
}

Tensor ops::erf(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "erf", {x}, {y}, {}, context)[0];
}

Tensor ops::erf_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                         const Context& context) {
  return call(families::elementwise, "erf_backward", {x, dy}, {dx}, {}, context)[0];
}

Tensor ops::sin(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "sin", {x}, {y}, {}, context)[0];
}

Tensor ops::cos(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "cos", {x}, {y}, {}, context)[0];
}

Tensor ops::floor(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "floor", {x}, {y}, {}, context)[0];
}

Tensor ops::ceil(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "ceil", {x}, {y}, {}, context)[0];
}

Tensor ops::round(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "round", {x}, {y}, {}, context)[0];
}

Tensor ops::trunc(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "trunc", {x}, {y}, {}, context)[0];
}

Tensor ops::add(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call(families::elementwise, "add", {a, b}, {y}, {}, context)[0];
}

Tensor ops::sub(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call(families::elementwise, "sub", {a, b}, {y}, {}, context)[0];
}

Tensor ops::mul(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call(families::elementwise, "mul", {a, b}, {y}, {}, context)[0];
}

ops::BinaryGradients ops::mul_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                       const Output& da, const Output& db, const Context& context) {
  return pair_of<ops::BinaryGradients>(
      call(families::elementwise, "mul_backward", {a, b, dy}, {da, db}, {}, context));
}

Tensor ops::div(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call(families::elementwise, "div", {a, b}, {y}, {}, context)[0];
}

ops::BinaryGradients ops::div_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                       const Output& da, const Output& db, const Context& context) {
  return pair_of<ops::BinaryGradients>(
      call(families::elementwise, "div_backward", {a, b, dy}, {da, db}, {}, context));
}

Tensor ops::floor_divide(const Tensor& a, const Tensor& b, const Output& y,
                         const Context& context) {
  return call(families::elementwise, "floor_divide", {a, b}, {y}, {}, context)[0];
}

Tensor ops::remainder(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call(families::elementwise, "remainder", {a, b}, {y}, {}, context)[0];
}

ops::BinaryGradients ops::remainder_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                             const Output& da, const Output& db,
                                             const Context& context) {
  return pair_of<ops::BinaryGradients>(
      call(families::elementwise, "remainder_backward", {a, b, dy}, {da, db}, {}, context));
}

Tensor ops::fmod(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call(families::elementwise, "fmod", {a, b}, {y}, {}, context)[0];
}

ops::BinaryGradients ops::fmod_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                        const Output& da, const Output& db,
                                        const Context& context) {
  return pair_of<ops::BinaryGradients>(
      call(families::elementwise, "fmod_backward", {a, b, dy}, {da, db}, {}, context));
}

Tensor ops::maximum(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call(families::elementwise, "maximum", {a, b}, {y}, {}, context)[0];
}

ops::BinaryGradients ops::maximum_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                           const Output& da, const Output& db,
                                           const Context& context) {
  return pair_of<ops::BinaryGradients>(
      call(families::elementwise, "maximum_backward", {a, b, dy}, {da, db}, {}, context));
}

Tensor ops::minimum(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call(families::elementwise, "minimum", {a, b}, {y}, {}, context)[0];
}

ops::BinaryGradients ops::minimum_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                           const Output& da, const Output& db,
                                           const Context& context) {
  return pair_of<ops::BinaryGradients>(
      call(families::elementwise, "minimum_backward", {a, b, dy}, {da, db}, {}, context));
}

Tensor ops::pow(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call(families::elementwise, "pow", {a, b}, {y}, {}, context)[0];
}

ops::BinaryGradients ops::pow_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                       const Output& da, const Output& db, const Context& context) {
  return pair_of<ops::BinaryGradients>(
      call(families::elementwise, "pow_backward", {a, b, dy}, {da, db}, {}, context));
}

}  // namespace gradine
