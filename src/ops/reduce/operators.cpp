#include <gradine/ops/reduce.h>

#include "cpu/engines/map_sum.h"
#include "ops/reduce/axes.h"
#include "ops/reduce/cpu/kernels.h"
#include "ops/reduce/reference.h"
#include "runtime/broadcast.h"
#include "runtime/call.h"

namespace gradine {
namespace {

/// A result without axes is most likely a loss, which 16 bits would round or overflow.
void deduce_reduced(Inference& call, const Shape& shape) {
  const bool is_16_bit = call.stored(DType::f32) != DType::f32;
  if (shape.empty() && is_16_bit) return call.deduce(0, shape, call.compute_type());
  call.deduce_like(0, shape, call.inputs[0]);
}

void infer_forward(Inference& call) {
  deduce_reduced(call, ReducedAxes(call, call.inputs[0].shape()).result);
}

void infer_backward(Inference& call) {
  call.expect_shape(0, ReducedAxes(call, call.given_shape(0)).result);
  call.deduce_like(0, call.given_shape(0), call.inputs[0]);
}

ReducedAxes axes_of_max(const Inference& call) {
  const Shape& x = call.inputs[0].shape();
  const ReducedAxes reduced(call, x);
  require(reduced.terms > 0, "x has shape {}, expected an element along each of the axes {}", x,
          reduced.axes);
  return reduced;
}

void infer_max(Inference& call) { deduce_reduced(call, axes_of_max(call).result); }

void infer_max_backward(Inference& call) {
  call.expect_shape(1, axes_of_max(call).result);
  call.deduce_like(0, call.inputs[0].shape(), call.inputs[0]);
}

void infer_sum_to(Inference& call) {
  const Spec& x = call.inputs[0];
  const Shape& shape = call.given_shape(0);
  require(broadcasts_to(shape, x.shape()), "y has shape {}, which does not broadcast to x, {}",
          shape, x.shape());
  call.deduce_like(0, shape, x);
}

template <class T, Reduction kKind>
void plan_reduction(Planner& plan) {
  const Buffer x = plan.input(0);
  add_reduction<T>(plan, kKind, x, ReducedAxes(plan.signature(), x.shape()).axes, plan.output(0));
}

template <class T>
void plan_mean(Planner& plan) {
  const Buffer x = plan.input(0);
  const ReducedAxes reduced(plan.signature(), x.shape());
  add_reduction<T>(plan, Reduction::sum, x, reduced.axes, plan.output(0), reduced.terms);
}

/// Repeats `dy` along the reduced axes of the output.
void spread(Planner& plan, const Buffer& dy) {
  const Buffer dx = plan.output(0);
  const Shape kept = ReducedAxes(plan.signature(), dx.shape()).kept;
  plan.copy(broadcast(plan, with_unit_axes(plan, dy, kept), dx.shape()), dx);
}

void plan_sum_backward(Planner& plan) { spread(plan, plan.input(0)); }

template <class T>
void plan_mean_backward(Planner& plan) {
  const double terms = ReducedAxes(plan.signature(), plan.output(0).shape()).terms;
  spread(plan, divided<T>(plan, plan.input(0), terms));
}

/// The maxima are found again, since a y that was rounded to 16 bits may equal no element of x.
template <class T>
void plan_max_backward(Planner& plan) {
  const Layout order = Layout::ordered(memory_order(plan.input(0)));
  const Buffer x = plan.input(0, dtype_of<T>(), order);
  const ReducedAxes reduced(plan.signature(), x.shape());
  const Buffer maxima = plan.temporary(Spec(reduced.kept, dtype_of<T>(), order));
  const Buffer ties = plan.temporary(maxima);
  const Buffer dy = with_unit_axes(plan, plan.input(1), reduced.kept);
  const auto& kernels = TieKernels<T>::get(plan.isa());
  add_reduction<T>(plan, Reduction::max, x, reduced.axes, maxima);
  add_map_sum<T>(plan, kernels.tie, {x, maxima}, x, reduced.axes, ties);
  add_map<T>(plan, kernels.share, {x, maxima, dy, ties}, {plan.output(0)});
}

template <class T>
void plan_sum_to(Planner& plan) {
  const Buffer x = plan.input(0);
  const Buffer y = plan.output(0);
  add_reduction<T>(plan, Reduction::sum, x, stretched_axes(y.shape(), x.shape()), y);
}

}  // namespace

std::vector<Operator> reduce_operators() {
  using enum Reduction;
  const std::vector<Option> options{positional({"axes", &ReduceOptions::axes}),
                                    {"keep_dims", &ReduceOptions::keep_dims}};
  const std::vector<std::string> forward{"x=3x5001", "x=4x19x9x11 axes=0,2,3",
                                         "x=4x19x9x11:nhwc axes=0,2,3",
                                         "x=2x9x3x4:nChw4c axes=-1 keep_dims=true"};
  const std::vector<std::string> backward{"dy=19 dx=4x19x9x11 axes=0,2,3"};
  return {
      {.name = "sum",
       .doc = {"The sum over `axes`. None, or an empty list, means all."},
       .inputs = {{"x"}},
       .outputs = {{"y"}},
       .options = options,
       .infer = infer_forward,
       .implementations = {{"tree",
                            by_type(plan_reduction<float, sum>, plan_reduction<double, sum>)}},
       .reference = reference::sum,
       .gradient = {{"sum_backward", {"dy"}, {"dx"}}},
       .examples = forward},
      {.name = "sum_backward",
       .backward_of = "sum",
       .doc = {"The gradient of `sum`. `dx` needs a shape."},
       .inputs = {{"dy"}},
       .outputs = {shaped_port("dx")},
       .options = options,
       .infer = infer_backward,
       .implementations = {{"tiles", plan_sum_backward}},
       .reference = reference::sum_backward,
       .examples = backward},
      {.name = "mean",
       .doc = {"The mean over `axes`. None, or an empty list, means all."},
       .inputs = {{"x"}},
       .outputs = {{"y"}},
       .options = options,
       .infer = infer_forward,
       .implementations = {{"tree", by_type(plan_mean<float>, plan_mean<double>)}},
       .reference = reference::mean,
       .gradient = {{"mean_backward", {"dy"}, {"dx"}}},
       .examples = {"x=2x19x9x11:nhwc axes=2,3 keep_dims=true", "x=5x1x7 axes=1"}},
      {.name = "mean_backward",
       .backward_of = "mean",
       .doc = {"The gradient of `mean`. `dx` needs a shape."},
       .inputs = {{"dy"}},
       .outputs = {shaped_port("dx")},
       .options = options,
       .infer = infer_backward,
       .implementations = {{"tiles",
                            by_type(plan_mean_backward<float>, plan_mean_backward<double>)}},
       .reference = reference::mean_backward,
       .examples = backward},
      {.name = "max",
       .doc =
           {"The maximum over `axes`. None, or an empty list, means all. NaN wins.",
            "The maximum over `axes`, by default all. Tied elements share the gradient equally."},
       .inputs = {{"x"}},
       .outputs = {{"y"}},
       .options = options,
       .infer = infer_max,
       .implementations = {{"tree",
                            by_type(plan_reduction<float, max>, plan_reduction<double, max>)}},
       .reference = reference::max,
       .gradient = {{"max_backward", {"x", "dy"}, {"dx"}}},
       .examples = {"x=2x19x3x5:nhwc axes=0,2", "x=5x37 axes=-1 keep_dims=true"}},
      {.name = "max_backward",
       .backward_of = "max",
       .doc = {"The gradient of `max`, which tied elements share equally."},
       .inputs = {{.name = "x", .data = "integers"}, {"dy"}},
       .outputs = {{"dx"}},
       .options = options,
       .infer = infer_max_backward,
       .implementations = {{"ties", by_type(plan_max_backward<float>, plan_max_backward<double>)}},
       .reference = reference::max_backward,
       .examples = {"x=2x19x3x5:nhwc dy=19x5 axes=0,2"}},
      {.name = "sum_to",
       .doc = {"Sums `x` down to the shape of `y`: the gradient of a broadcast."},
       .inputs = {{"x"}},
       .outputs = {shaped_port("y")},
       .infer = infer_sum_to,
       .implementations = {{"tree", by_type(plan_sum_to<float>, plan_sum_to<double>)}},
       .reference = reference::sum_to,
       .gradient = {{"broadcast", {"dy"}, {"dx"}}},
       .traits = {.may_be_identity = true},
       .examples = {"x=4x19x9x11:nhwc y=19x1x1", "x=4x19 y=4x19:f16"}},
  };
}

Tensor ops::sum(const Tensor& x, const Output& y, const ReduceOptions& options,
                const Context& context) {
  return call("sum", {x}, {y}, options, context)[0];
}

Tensor ops::sum_backward(const Tensor& dy, const Output& dx, const ReduceOptions& options,
                         const Context& context) {
  return call("sum_backward", {dy}, {dx}, options, context)[0];
}

Tensor ops::mean(const Tensor& x, const Output& y, const ReduceOptions& options,
                 const Context& context) {
  return call("mean", {x}, {y}, options, context)[0];
}

Tensor ops::mean_backward(const Tensor& dy, const Output& dx, const ReduceOptions& options,
                          const Context& context) {
  return call("mean_backward", {dy}, {dx}, options, context)[0];
}

Tensor ops::max(const Tensor& x, const Output& y, const ReduceOptions& options,
                const Context& context) {
  return call("max", {x}, {y}, options, context)[0];
}

Tensor ops::max_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                         const ReduceOptions& options, const Context& context) {
  return call("max_backward", {x, dy}, {dx}, options, context)[0];
}

Tensor ops::sum_to(const Tensor& x, const Output& y, const Context& context) {
  return call("sum_to", {x}, {y}, {}, context)[0];
}

}  // namespace gradine
