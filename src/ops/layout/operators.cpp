#include <gradine/ops/layout.h>

#include "core/geometry.h"
#include "ops/families.h"
#include "ops/layout/reference.h"
#include "runtime/broadcast.h"
#include "runtime/call.h"

namespace gradine {
namespace {

void infer_reorder(Inference& call) {
  call.deduce_moved(0, call.inputs[0].shape(), call.inputs[0]);
}

void plan_reorder(Planner& plan) { plan.copy(plan.input(0), plan.output(0)); }

Selection all_of_input(const Signature& call) {
  return {call.inputs[0].shape(), call.inputs[0].strides()};
}

Dims checked_order(const Signature& call) {
  const Spec& x = call.inputs[0];
  const Dims& order = call.options<PermuteOptions>().order;
  require(order.size() == x.rank(), "order is {}, expected one entry for each axis of x, {}", order,
          x.shape());
  return resolve_axes(order, x.rank());
}

void infer_permute(Inference& call) {
  call.deduce_moved(0, permuted(call.inputs[0].shape(), checked_order(call)), call.inputs[0]);
}

void plan_permute(Planner& plan) {
  plan.copy(plan.input(0).permuted(checked_order(plan.signature())), plan.output(0));
}

Selection permuted_input(const Signature& call) {
  const Spec x = permuted(call.inputs[0], checked_order(call));
  return {x.shape(), x.strides()};
}

std::optional<Layout> permuted_view(const Signature& call) {
  const Spec& x = call.inputs[0];
  const Dims order = memory_order(x);
  if (is_blocked(x) || x != Spec(x.shape(), x.dtype(), Layout::ordered(order), x.device()))
    return {};
  return Layout::ordered(permuted(inverse(checked_order(call)), order));
}

void infer_reshape(Inference& call) {
  const Spec& x = call.inputs[0];
  const auto& options = call.options<ReshapeOptions>();
  require(options.keep >= 0 && options.keep <= x.rank(), "keep is {}, but x has shape {}",
          options.keep, x.shape());
  const auto keep = static_cast<int>(options.keep);
  const Index count = part_of(x.shape(), keep).product();

  Shape rest = options.shape.empty() && keep == 0 ? call.given_shape(0) : options.shape;
  const Shape asked = joined(part_of(x.shape(), 0, keep), rest);
  if (Index* const open = std::ranges::find(rest, -1); open != rest.end()) {
    *open = 1;
    require(rest.product() != 0, "the shape {} leaves -1 open to any extent", asked);
    *open = count / rest.product();
  }
  require(rest.product() == count && std::ranges::all_of(rest, [](Index n) { return n >= 0; }),
          "x has shape {}, which cannot become {}", x.shape(), asked);
  call.deduce(0, joined(part_of(x.shape(), 0, keep), rest), x.dtype());
}

/// Whichever side is row-major can be seen at the other's shape.
void plan_reshape(Planner& plan) {
  const Buffer x = plan.input(0);
  const Buffer y = plan.output(0);
  if (y == Spec(y.shape(), y.dtype())) {
    plan.copy(x, y.view(Spec(x.shape(), y.dtype())));
  } else {
    plan.copy(plan.converted(x, x.dtype()).view(Spec(y.shape(), x.dtype())), y);
  }
}

std::optional<Layout> reshaped_view(const Signature& call) {
  const Spec& x = call.inputs[0];
  if (x != Spec(x.shape(), x.dtype(), {}, x.device())) return {};
  return Layout();
}

void infer_broadcast(Inference& call) {
  const Spec& x = call.inputs[0];
  const Shape& shape = call.given_shape(0);
  require(broadcasts_to(x.shape(), shape), "x has shape {}, which does not broadcast to {}",
          x.shape(), shape);
  call.deduce_moved(0, shape, x);
}

void plan_broadcast(Planner& plan) {
  plan.copy(broadcast(plan, plan.input(0), plan.output(0).shape()), plan.output(0));
}

}  // namespace

std::vector<Operator> layout_operators() {
  const Port x{.name = "x", .holds = Port::Holds::anything};
  const Port y{.name = "y", .holds = Port::Holds::anything};
  return {
      {.name = "reorder",
       .doc = {"Copies `x` into the layout, the type and the device of `y`, rounding to nearest "
               "even."},
       .inputs = {x},
       .outputs = {y},
       .infer = infer_reorder,
       .implementations = {{"tiles", plan_reorder}},
       .reference = reference::copy,
       .gradient = {{"reorder", {"dy"}, {"dx"}}},
       .traits = {.may_be_identity = true,
                  .crosses_devices = true,
                  .selects = all_of_input,
                  .reads_strided = true},
       .examples = {"x=2x19x9x10 y=nhwc", "x=2x17x5x3:nChw16c y=nChw4c", "x=2x11x5x7:nhwc y=bf16",
                    "x=2x20x9x9:f16 y=Cnhw4c:f64", "x=10x9x3x3:hwio y+=OIhw8i8o"}},
      {.name = "permute",
       .doc = {"Copies `x` so that axis i of the result is its axis `order[i]`."},
       .inputs = {x},
       .outputs = {y},
       .options = {required(positional({"order", &PermuteOptions::order}))},
       .infer = infer_permute,
       .implementations = {{"tiles", plan_permute}},
       .reference = reference::permute,
       .traits = {.view = permuted_view, .selects = permuted_input, .reads_strided = true},
       .examples = {"x=3x9x17x10 order=0,3,1,2", "x=2x7x5x6:nChw4c order=2,0,-1,1",
                    "x=18x21:f16 order=1,0", "x=9x11:f64 order=1,0"}},
      {.name = "reshape",
       .doc = {"Copies `x`, in logical row-major order, to `shape` or else to the shape of `y`.\n\n"
               "One extent may be -1. The first `keep` axes of `x` go before `shape`."},
       .inputs = {x},
       .outputs = {y},
       .options = {positional({"shape", &ReshapeOptions::shape}), {"keep", &ReshapeOptions::keep}},
       .infer = infer_reshape,
       .implementations = {{"tiles", plan_reshape}},
       .reference = reference::copy,
       .gradient =
           {{.op = "reshape", .inputs = {"dy"}, .outputs = {"dx"}, .shares_options = false}},
       .traits = {.may_be_identity = true,
                  .view = reshaped_view,
                  .selects = all_of_input,
                  .reads_strided = true},
       .examples = {"x=2x6x3x4:nhwc shape=-1 keep=1", "x=2x6x3x4:nChw4c y=4x3x2x6:nhwc"}},
      {.name = "broadcast",
       .doc = {"Stretches `x` to the shape of `y`, by NumPy's rule."},
       .inputs = {x},
       .outputs = {{.name = "y", .holds = Port::Holds::anything, .needs_shape = true}},
       .infer = infer_broadcast,
       .implementations = {{"tiles", plan_broadcast}},
       .reference = reference::broadcast,
       .gradient = {{"sum_to", {"dy"}, {"dx"}}},
       .traits = {.may_be_identity = true},
       .examples = {"x=5x1x1 y=2x5x3x9", "x=1x5x1x3:nChw4c y=2x5x4x3:nhwc", "x=scalar y=3x11"}},
  };
}

Tensor ops::reorder(const Tensor& x, const Output& y, const Context& context) {
  return call(families::layout, "reorder", {x}, {y}, {}, context)[0];
}

Tensor ops::permute(const Tensor& x, const Output& y, const PermuteOptions& options,
                    const Context& context) {
  return call(families::layout, "permute", {x}, {y}, options, context)[0];
}

Tensor ops::reshape(const Tensor& x, const Output& y, const ReshapeOptions& options,
                    const Context& context) {
  return call(families::layout, "reshape", {x}, {y}, options, context)[0];
}

Tensor ops::broadcast(const Tensor& x, const Output& y, const Context& context) {
  return call(families::layout, "broadcast", {x}, {y}, {}, context)[0];
}

}  // namespace gradine
