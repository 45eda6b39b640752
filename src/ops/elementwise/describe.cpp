#include "ops/elementwise/describe.h"

#include "ops/elementwise/cpu/plan.h"
#include "ops/elementwise/reference.h"
#include "runtime/broadcast.h"

namespace gradine::elementwise {
namespace {

/// A result without axes, such as a weighted sum of losses, is never narrowed to 16 bits.
void deduce_result(Inference& call, const Shape& shape, DType dtype, const Spec& like) {
  call.deduce(0, shape, shape.empty() ? dtype : call.stored(dtype),
              like.rank() == shape.size() ? like.layout().dense() : Layout());
}

/// Forward or backward.
void infer_unary(Inference& call) {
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
  const Port x{.name = "x", .data = function.x};
  const Port y{.name = "y", .data = function.y};
  operators.push_back(completed({.name = function.name,
                                 .doc = function.doc,
                                 .inputs = {x},
                                 .outputs = {y},
                                 .infer = infer_unary,
                                 .gradient = {function.gradient},
                                 .traits = {.role = function.role},
                                 .examples = {"x=3x101"}},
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
                                 .infer = infer_unary,
                                 .examples = {text("{}=3x101 dy=3x101", saved.name)}},
                                function.settings));
}

void add_operators(const Binary& function, std::vector<Operator>& operators) {
  const Port a{.name = "a", .takes_number = true, .data = function.a};
  const Port b{.name = "b", .takes_number = true, .data = function.b};
  operators.push_back(completed(
      {.name = function.name,
       .doc = function.doc,
       .inputs = {a, b},
       .outputs = {{"y"}},
       .infer = infer_binary,
       .gradient = function.gradient,
       .traits = {.role = function.role},
       .examples = {"a=2x19x3x2:nhwc b=19x1x1", "a=2x1x3x1:nChw4c b=9x3x2:f16 y+=nhwc"}}));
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

}  // namespace gradine::elementwise
