#include <gradine/ops/elementwise.h>

#include <cmath>

#include "ops/elementwise/cpu/plan.h"
#include "ops/elementwise/formula.h"
#include "ops/elementwise/reference.h"
#include "runtime/broadcast.h"

namespace gradine {

template <>
inline constexpr std::array kNames<GeluForm>{"erf", "tanh"};

namespace {

/// The checker's data for an argument that must be positive, and for one that has kinks at ±3 or 6.
constexpr std::string_view kPositive = "uniform:0.25,4";
constexpr std::string_view kWide = "normal:0,4";

void check_options(const Inference& call) {
  if (const auto* const clip = std::any_cast<ClipOptions>(&call.any_options)) {
    require(!std::isnan(clip->min) && !std::isnan(clip->max),
            "min is {} and max is {}, expected numbers or infinities", clip->min, clip->max);
  }
  if (const auto* const gelu = std::any_cast<GeluOptions>(&call.any_options)) {
    require(gelu->form <= GeluForm::tanh, "form is {}, expected erf or tanh",
            static_cast<int>(gelu->form));
  }
}

/// A result without axes, such as a weighted sum of losses, is never narrowed to 16 bits.
void deduce_result(Inference& call, const Shape& shape, DType dtype, const Spec& like) {
  call.deduce(0, shape, shape.empty() ? dtype : call.stored(dtype),
              like.rank() == shape.size() ? like.layout().dense() : Layout());
}

/// Forward or backward.
void infer_unary(Inference& call) {
  check_options(call);
  const Spec& x = call.inputs[0];
  call.expect_shape(call.inputs.size() - 1, x.shape());
  deduce_result(call, x.shape(), x.dtype(), x);
}

Shape broadcast_shape(const Inference& call) {
  const Shape& a = call.inputs[0].shape();
  const Shape& b = call.inputs[1].shape();
  const std::optional<Shape> shape = common_shape(a, b);
  require(shape.has_value(), "a has shape {} and b has shape {}, which do not broadcast", a, b);
  return *shape;
}

DType promoted(const Spec& a, const Spec& b) {
  if ((a.rank() == 0) != (b.rank() == 0)) return (a.rank() == 0 ? b : a).dtype();
  if (a.dtype() == b.dtype()) return a.dtype();
  return a.dtype() == DType::f64 || b.dtype() == DType::f64 ? DType::f64 : DType::f32;
}

void infer_binary(Inference& call) {
  const Spec& a = call.inputs[0];
  const Spec& b = call.inputs[1];
  const Shape shape = broadcast_shape(call);
  deduce_result(call, shape, promoted(a, b), a.shape() == shape ? a : b);
}

void deduce_gradients(Inference& call, const Shape& result) {
  call.expect_shape(2, result);
  for (const std::size_t i : {0, 1}) call.deduce_like(i, call.inputs[i].shape(), call.inputs[i]);
}

void infer_binary_backward(Inference& call) { deduce_gradients(call, broadcast_shape(call)); }

/// Forward or backward.
void infer_prelu(Inference& call) {
  const Spec& x = call.inputs[0];
  const Spec& slope = call.inputs[1];
  const Index channels = x.rank() < 2 ? 1 : x.shape()[1];
  require(slope.rank() <= 1 && (slope.count() == 1 || slope.count() == channels),
          "slope has shape {}, expected one value or [{}], the channels of x, {}", slope.shape(),
          channels, x.shape());
  if (call.outputs.size() == 1) {
    deduce_result(call, x.shape(), x.dtype(), x);
  } else {
    deduce_gradients(call, x.shape());
  }
}

Port drawn(std::string_view name, std::string_view data) { return {.name = name, .data = data}; }
Operator described(std::string_view name, std::vector<Port> inputs, std::vector<Port> outputs,
                   void (*infer)(Inference&), std::vector<std::string> examples) {
  const bool in_place = outputs.size() == 1;
  return {.name = name,
          .inputs = std::move(inputs),
          .outputs = std::move(outputs),
          .infer = infer,
          .implementations = {{"map", cpu::plan_elementwise}},
          .reference = reference::elementwise,
          .in_place = in_place,
          .examples = std::move(examples)};
}

Operator unary(std::string_view name, std::string_view data = "normal") {
  return described(name, {drawn("x", data)}, {{"y"}}, infer_unary, {"x=3x101"});
}

/// `saved` is "x" or "y".
Operator unary_backward(std::string_view name, std::string_view saved,
                        std::string_view data = "normal") {
  return described(name, {drawn(saved, data), {"dy"}}, {{"dx"}}, infer_unary,
                   {text("{}=3x101 dy=3x101", saved)});
}

Operator binary(std::string_view name, std::string_view a = "normal",
                std::string_view b = "normal") {
  return described(name, {drawn("a", a), drawn("b", b)}, {{"y"}}, infer_binary,
                   {"a=2x19x3x2:nhwc b=19x1x1", "a=2x1x3x1:nChw4c b=9x3x2:f16 y+=nhwc"});
}

Operator binary_backward(std::string_view name, std::string_view a = "normal",
                         std::string_view b = "normal") {
  return described(name, {drawn("a", a), drawn("b", b), {"dy"}},
                   {optional_port("da"), optional_port("db")}, infer_binary_backward,
                   {"a=2x19x3x2:nhwc b=19x1x1 dy=2x19x3x2 da=nhwc db=f32"});
}

Operator prelu(std::string_view name, std::vector<Port> inputs, std::vector<Port> outputs,
               std::vector<std::string> examples) {
  Operator op =
      described(name, std::move(inputs), std::move(outputs), infer_prelu, std::move(examples));
  op.implementations = {{"map", cpu::plan_prelu}};
  op.reference = reference::prelu;
  return op;
}

/// An operator's options, and values for an example.
struct Settings {
  std::vector<Option> options;
  std::string_view example;
};

Operator with(const Settings& settings, Operator op) {
  op.options = settings.options;
  op.examples.push_back(text("{} {}", op.examples.front(), settings.example));
  return op;
}

}  // namespace

bool is_formula(const Operator& op) {
  const auto* const definition = op.reference.target<void (*)(const Arrays&)>();
  return op.outputs.size() == 1 && definition != nullptr && *definition == reference::elementwise;
}

std::vector<Operator> elementwise_operators() {
  const Settings slope{{{"slope", &LeakyReluOptions::slope}}, "slope=-0.5"};
  const Settings form{{{"form", &GeluOptions::form}}, "form=tanh"};
  const Settings bounds{{{"min", &ClipOptions::min}, {"max", &ClipOptions::max}}, "min=-0.5 max=1"};
  return {
      unary("relu"),
      unary_backward("relu_backward", "x"),
      unary("relu6", kWide),
      unary_backward("relu6_backward", "x", kWide),
      with(slope, unary("leaky_relu")),
      with(slope, unary_backward("leaky_relu_backward", "x")),
      prelu("prelu", {{"x"}, {"slope"}}, {{"y"}}, {"x=2x19x3x2:nhwc slope=19", "x=37 slope=1"}),
      prelu("prelu_backward", {{"x"}, {"slope"}, {"dy"}},
            {optional_port("dx"), optional_port("dslope")},
            {"x=2x19x3x2 slope=19 dy=2x19x3x2 dx=nhwc dslope=f32"}),
      unary("sigmoid"),
      unary_backward("sigmoid_backward", "y", "uniform:0,1"),
      unary("tanh"),
      unary_backward("tanh_backward", "y", "uniform:-1,1"),
      unary("silu"),
      unary_backward("silu_backward", "x"),
      with(form, unary("gelu")),
      with(form, unary_backward("gelu_backward", "x")),
      unary("hard_sigmoid", kWide),
      unary_backward("hard_sigmoid_backward", "x", kWide),
      unary("hard_swish", kWide),
      unary_backward("hard_swish_backward", "x", kWide),
      with(bounds, unary("clip")),
      with(bounds, unary_backward("clip_backward", "x")),
      unary("neg"),
      unary("abs"),
      unary_backward("abs_backward", "x"),
      unary("exp"),
      unary("log", kPositive),
      unary("sqrt", kPositive),
      unary_backward("sqrt_backward", "y", kPositive),
      unary("erf"),
      unary_backward("erf_backward", "x"),
      binary("add"),
      binary("sub"),
      binary("mul"),
      binary_backward("mul_backward"),
      binary("div", "normal", kPositive),
      binary_backward("div_backward", "normal", kPositive),
      binary("maximum"),
      binary_backward("maximum_backward"),
      binary("minimum"),
      binary_backward("minimum_backward"),
      binary("pow", kPositive),
      binary_backward("pow_backward", kPositive),
  };
}

}  // namespace gradine
