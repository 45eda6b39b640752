#include "ops/elementwise/describe.h"

#include "ops/common/promotion.h"
#include "ops/elementwise/cpu/plan.h"
#include "ops/elementwise/reference.h"
#include "runtime/broadcast.h"

namespace gradine::elementwise {
namespace {

/// A result without axes, such as a weighted sum of losses, is never narrowed to 16 bits.
void deduce_result(Inference& call, const Shape& shape, DType dtype, const Spec& like) {
  call.deduce(0, shape, shape.empty() ? dtype : call.stored(dtype),
              like.rank() == shape.size() ? like.layout().dense() : Layout());
  require_category(call, dtype);
}

/// The type of a result, where the inputs have the type `common`.
DType result_type(Types types, DType common) {
  if (types == Types::predicate) return DType::boolean;
  if (types == Types::quotient && !is_floating(common)) return DType::f32;
  require(types != Types::numbers || common != DType::boolean,
          "got only booleans, expected numbers: cast them, or use a logical operator");
  return common;
}

/// Gradients do not flow through a function that has none.
Port input_port(std::string_view name, Types types, bool has_gradient, std::string_view data) {
  return {.name = name,
          .holds = types == Types::reals ? Port::Holds::reals : Port::Holds::anything,
          .constant = !has_gradient,
          .data = data};
}

Port result_port(Types types, std::string_view data = "normal") {
  Port::Holds holds = Port::Holds::anything;
  if (types == Types::reals) holds = Port::Holds::reals;
  if (types == Types::predicate) holds = Port::Holds::booleans;
  return {.name = "y", .holds = holds, .data = data};
}

/// Forward or backward.
void infer_unary(Inference& call, Types types = Types::reals) {
  const Spec& x = call.inputs[0];
  call.expect_shape(call.inputs.size() - 1, x.shape());
  deduce_result(call, x.shape(), result_type(types, x.dtype()), x);
}

/// Of the input `first` and the next.
Shape broadcast_shape(const Inference& call, std::size_t first = 0) {
  const Shape& a = call.inputs[first].shape();
  const Shape& b = call.inputs[first + 1].shape();
  const std::optional<Shape> shape = common_shape(a, b);
  require(shape.has_value(), "a has shape {} and b has shape {}, which do not broadcast", a, b);
  return *shape;
}

void infer_binary(Inference& call, Types types) {
  const Spec& a = call.inputs[0];
  const Spec& b = call.inputs[1];
  const Shape shape = broadcast_shape(call);
  deduce_result(call, shape, result_type(types, promoted(a, b)), a.shape() == shape ? a : b);
}

void infer_where(Inference& call) {
  const Shape values = broadcast_shape(call, 1);
  const std::optional<Shape> shape = common_shape(call.inputs[0].shape(), values);
  require(shape.has_value(),
          "condition has shape {} and the values have {}, which do not broadcast",
          call.inputs[0].shape(), values);
  const Spec& a = call.inputs[1];
  const Spec& b = call.inputs[2];
  const Spec& other = b.shape() == shape ? b : call.inputs[0];
  deduce_result(call, *shape, promoted(a, b), a.shape() == shape ? a : other);
}

void infer_where_backward(Inference& call) {
  const Spec& dy = call.inputs[1];
  const auto expect_within_dy = [&](std::string_view name, const Shape& shape) {
    require(broadcasts_to(shape, dy.shape()), "{} has shape {}, which does not broadcast to dy, {}",
            name, shape, dy.shape());
  };
  expect_within_dy("condition", call.inputs[0].shape());
  for (const std::size_t i : {0, 1}) {
    if (!call.wants(i)) continue;
    expect_within_dy(call.op->outputs[i].name, call.given_shape(i));
    call.deduce_like(i, call.given_shape(i), dy);
  }
}

/// Each gradient is `sum_to` of dy, with zeros where the other input was chosen.
void decompose_where_backward(Planner& plan) {
  const Buffer dy = plan.input(1);
  const Buffer zero = plan.temporary(Spec({}, dy.dtype()));
  plan.fill(0, zero);
  for (const std::size_t i : {0, 1}) {
    const Buffer gradient = plan.output(i);
    if (gradient.count() == 0) continue;
    const bool is_whole = gradient.shape() == dy.shape();
    const Buffer terms =
        is_whole ? gradient : plan.temporary(Spec(dy.shape(), dy.dtype(), dy.layout().dense()));
    plan.call("where", {plan.input(0), i == 0 ? dy : zero, i == 0 ? zero : dy}, {terms});
    if (!is_whole) plan.call("sum_to", {terms}, {gradient});
  }
}

void deduce_gradients(Inference& call, const Shape& result) {
  call.expect_shape(2, result);
  for (const std::size_t i : {0, 1}) {
    const Spec& x = call.inputs[i];
    call.deduce_like(i, x.shape(), is_floating(x.dtype()) ? x : call.inputs[2]);
  }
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

/// Adds what the whole family shares.
Operator completed(Operator op, const Settings& settings = {}) {
  op.implementations = {{"map", cpu::plan_elementwise}};
  op.reference = reference::elementwise;
  op.traits.in_place = op.outputs.size() == 1;
  op.traits.elementwise = op.traits.in_place && std::ranges::none_of(op.inputs, &Port::per_channel);
  op.options = settings.options;
  if (!op.options.empty()) op.examples.push_back(text("{} {}", op.examples[0], settings.example));
  if (settings.check != nullptr) {
    op.infer = [check = settings.check, infer = op.infer](Inference& call) {
      check(call);
      infer(call);
    };
  }
  return op;
}

}  // namespace

void add_operators(const Unary& function, std::vector<Operator>& operators) {
  const Types types = function.types;
  std::vector<GradientCall> gradient = function.then;
  if (!function.gradient.op.empty()) gradient.insert(gradient.begin(), function.gradient);
  std::vector<std::string> examples{"x=3x101"};
  if (types != Types::reals) examples.emplace_back("x=2x5x3:nCw4c:i32 x~integers:9");
  const Port x{.name = "x", .data = function.x};
  const Port y{.name = "y", .data = function.y};
  operators.push_back(completed({.name = function.name,
                                 .doc = function.doc,
                                 .inputs = {input_port("x", types, !gradient.empty(), x.data)},
                                 .outputs = {result_port(types, y.data)},
                                 .infer = [=](Inference& call) { infer_unary(call, types); },
                                 .gradient = gradient,
                                 .traits = {.role = function.role},
                                 .examples = examples},
                                function.settings));
  if (function.backward_doc.empty()) return;
  const bool takes_y =
      function.gradient.inputs[0] == y.name && function.role != FusionRole::rectifier;
  const Port& saved = takes_y ? y : x;
  operators.push_back(completed({.name = function.gradient.op,
                                 .backward_of = function.name,
                                 .doc = {function.backward_doc},
                                 .inputs = {saved, {"dy"}},
                                 .outputs = {{"dx"}},
                                 .infer = [](Inference& call) { infer_unary(call); },
                                 .examples = {text("{}=3x101 dy=3x101", saved.name)}},
                                function.settings));
}

void add_operators(const Binary& function, std::vector<Operator>& operators) {
  const Types types = function.types;
  Port a = input_port("a", types, !function.gradient.empty(), function.a);
  Port b = input_port("b", types, !function.gradient.empty(), function.b);
  a.takes_number = b.takes_number = true;
  const std::string_view y = types == Types::predicate ? "y=nhwc" : "y+=nhwc";
  operators.push_back(completed(
      {.name = function.name,
       .doc = function.doc,
       .inputs = {a, b},
       .outputs = {result_port(types)},
       .infer = [=](Inference& call) { infer_binary(call, types); },
       .gradient = function.gradient,
       .traits = {.role = function.role},
       .examples = {"a=2x19x3x2:nhwc b=19x1x1", text("a=2x1x3x1:nChw4c b=9x3x2:f16 {}", y),
                    "a=3x37:i32 b=37:i64 a~integers:9 b~integers:3"}}));
  if (function.backward_doc.empty()) return;
  operators.push_back(
      completed({.name = function.gradient[0].op,
                 .backward_of = function.name,
                 .doc = {function.backward_doc},
                 .results = "BinaryGradients",
                 .inputs = {a, b, {"dy"}},
                 .outputs = {gradient_port("da"), gradient_port("db")},
                 .infer = infer_binary_backward,
                 .examples = {"a=2x19x3x2:nhwc b=19x1x1 dy=2x19x3x2 da=nhwc db=f32"}}));
}

void add_prelu(std::vector<Operator>& operators) {
  const Port slope{.name = "slope", .per_channel = true};
  operators.push_back(completed(
      {.name = "prelu",
       .doc = {"`leaky_relu` with a learned slope: one value, or one for each channel on axis 1."},
       .inputs = {{"x"}, slope},
       .outputs = {{"y"}},
       .infer = infer_prelu,
       .gradient = {{"prelu_backward", {"x", "slope", "dy"}, {"dx", "dslope"}}},
       .examples = {"x=2x19x3x2:nhwc slope=19", "x=37 slope=1"}}));
  operators.push_back(
      completed({.name = "prelu_backward",
                 .backward_of = "prelu",
                 .doc = {"The gradients of `prelu`."},
                 .results = "PreluGradients",
                 .inputs = {{"x"}, slope, {"dy"}},
                 .outputs = {gradient_port("dx"), gradient_port("dslope")},
                 .infer = infer_prelu,
                 .examples = {"x=2x19x3x2 slope=19 dy=2x19x3x2 dx=nhwc dslope=f32"}}));
}

void add_where(std::vector<Operator>& operators) {
  const Port condition{.name = "condition", .holds = Port::Holds::booleans, .data = "integers:1"};
  const auto value = [](std::string_view name) {
    return Port{.name = name, .holds = Port::Holds::anything, .takes_number = true};
  };
  const auto gradient = [](std::string_view name) {
    return Port{.name = name, .optional = true, .needs_shape = true};
  };
  operators.push_back(
      completed({.name = "where",
                 .doc = {"`a` where `condition` is true, and `b` elsewhere."},
                 .inputs = {condition, value("a"), value("b")},
                 .outputs = {result_port(Types::numbers_or_booleans)},
                 .infer = infer_where,
                 .gradient = {{"where_backward", {"condition", "dy"}, {"da", "db"}}},
                 .examples = {"condition=19x1x2:bool a=2x19x3x2:nhwc b=3x1",
                              "condition=3x37:bool a=37:i32 b=scalar:i64 ~integers:9"}}));
  operators.push_back({.name = "where_backward",
                       .backward_of = "where",
                       .doc = {"The gradients of `where`. `da` and `db` need a shape, or None."},
                       .results = "BinaryGradients",
                       .inputs = {condition, {"dy"}},
                       .outputs = {gradient("da"), gradient("db")},
                       .infer = infer_where_backward,
                       .decomposition = decompose_where_backward,
                       .reference = reference::where_backward,
                       .examples = {"condition=19x1x2:bool dy=2x19x3x2:nhwc da=2x19x3x2 db=3x1"}});
}

}  // namespace gradine::elementwise
