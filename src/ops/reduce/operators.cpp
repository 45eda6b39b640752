#include <gradine/ops/reduce.h>

#include "cpu/engines/map_sum.h"
#include "ops/common/promotion.h"
#include "ops/reduce/axes.h"
#include "ops/reduce/cpu/kernels.h"
#include "ops/reduce/plans.h"
#include "ops/reduce/reference.h"
#include "runtime/broadcast.h"

namespace gradine {
namespace {

/// A result without axes is most likely a loss, which 16 bits would round or overflow.
void deduce_reduced(Inference& call, const Shape& shape, DType dtype) {
  const Spec& x = call.inputs[0];
  const bool is_16_bit = is_floating(dtype) && call.stored(DType::f32) != DType::f32;
  call.deduce(0, shape, shape.empty() && is_16_bit ? call.compute_type() : call.stored(dtype),
              x.rank() == shape.size() ? x.layout().dense() : Layout());
  require_category(call, dtype);
}

/// The type of x if that is floating, and otherwise `other`.
DType floating_or(const Inference& call, DType other) {
  return is_floating(call.inputs[0].dtype()) ? call.inputs[0].dtype() : other;
}

Shape reduced_shape(const Inference& call) {
  return ReducedAxes(call, call.inputs[0].shape()).result;
}

void infer_sum(Inference& call) {
  deduce_reduced(call, reduced_shape(call), floating_or(call, DType::i64));
}

void infer_mean(Inference& call) {
  deduce_reduced(call, reduced_shape(call), floating_or(call, DType::f32));
}

void infer_truth(Inference& call) { deduce_reduced(call, reduced_shape(call), DType::boolean); }

void infer_cumsum(Inference& call) {
  resolve_axis(call.options<CumsumOptions>().axis, call.inputs[0].rank());
  deduce_reduced(call, call.inputs[0].shape(), floating_or(call, DType::i64));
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

void infer_max(Inference& call) {
  deduce_reduced(call, axes_of_max(call).result, call.inputs[0].dtype());
}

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

PlanFunction folded_by(Reduction fold) {
  return [fold](Planner& plan) { reduce::plan_fold(plan, fold); };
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

/// The extremes are found again, since a y that was rounded to 16 bits may equal no element of x.
template <class T, Reduction kKind>
void plan_ties(Planner& plan) {
  const Layout order = Layout::ordered(memory_order(plan.input(0)));
  const Buffer x = plan.input(0, dtype_of<T>(), order);
  const ReducedAxes reduced(plan.signature(), x.shape());
  const Buffer extremes = plan.temporary(Spec(reduced.kept, dtype_of<T>(), order));
  const Buffer ties = plan.temporary(extremes);
  const Buffer dy = with_unit_axes(plan, plan.input(1), reduced.kept);
  const auto& kernels = TieKernels<T>::get(plan.isa());
  add_reduction<T>(plan, kKind, x, reduced.axes, extremes);
  add_map_sum<T>(plan, kernels.tie, {x, extremes}, x, reduced.axes, ties);
  add_map<T>(plan, kernels.share, {x, extremes, dy, ties}, {plan.output(0)});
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
  const Port x{.name = "x", .holds = Port::Holds::anything};
  const Port y{.name = "y", .holds = Port::Holds::anything};
  const Port truth{.name = "y", .holds = Port::Holds::booleans};
  const std::vector<Option> cumsum_options{positional({"axis", &CumsumOptions::axis}),
                                           {"exclusive", &CumsumOptions::exclusive},
                                           {"reverse", &CumsumOptions::reverse}};
  const std::vector<Option> options{positional({"axes", &ReduceOptions::axes}),
                                    {"keep_dims", &ReduceOptions::keep_dims}};
  const std::vector<std::string> forward{
      "x=3x5001", "x=4x19x9x11 axes=0,2,3", "x=4x19x9x11:nhwc axes=0,2,3",
      "x=2x9x3x4:nChw4c axes=-1 keep_dims=true", "x=3x5x70:nwc:i32 axes=0,2 x~integers:999"};
  const std::vector<std::string> extremes{"x=2x19x3x5:nhwc axes=0,2",
                                          "x=5x37 axes=-1 keep_dims=true",
                                          "x=3x5x70:i64 axes=0,2 x~integers:999"};
  const std::vector<std::string> backward{"dy=19 dx=4x19x9x11 axes=0,2,3"};
  return {
      {.name = "sum",
       .doc = {"The sum over `axes`. None, or an empty list, means all. Integers give i64."},
       .inputs = {x},
       .outputs = {y},
       .options = options,
       .infer = infer_sum,
       .implementations = {{"tree", folded_by(sum)}},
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
       .doc = {"The mean over `axes`. None, or an empty list, means all. Integers give f32."},
       .inputs = {x},
       .outputs = {{"y"}},
       .options = options,
       .infer = infer_mean,
       .implementations = {{"tree", by_type(plan_mean<float>, plan_mean<double>)}},
       .reference = reference::mean,
       .gradient = {{"mean_backward", {"dy"}, {"dx"}}},
       .examples = {"x=2x19x9x11:nhwc axes=2,3 keep_dims=true", "x=5x1x7 axes=1",
                    "x=5x37:bool axes=1 x~integers:1"}},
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
       .inputs = {x},
       .outputs = {y},
       .options = options,
       .infer = infer_max,
       .implementations = {{"tree", folded_by(max)}},
       .reference = reference::max,
       .gradient = {{"max_backward", {"x", "dy"}, {"dx"}}},
       .examples = extremes},
      {.name = "max_backward",
       .backward_of = "max",
       .doc = {"The gradient of `max`, which tied elements share equally."},
       .inputs = {{.name = "x", .data = "integers"}, {"dy"}},
       .outputs = {{"dx"}},
       .options = options,
       .infer = infer_max_backward,
       .implementations = {{"ties", by_type(plan_ties<float, max>, plan_ties<double, max>)}},
       .reference = reference::max_backward,
       .examples = {"x=2x19x3x5:nhwc dy=19x5 axes=0,2"}},
      {.name = "min",
       .doc =
           {"The minimum over `axes`. None, or an empty list, means all. NaN wins.",
            "The minimum over `axes`, by default all. Tied elements share the gradient equally."},
       .inputs = {x},
       .outputs = {y},
       .options = options,
       .infer = infer_max,
       .implementations = {{"tree", folded_by(min)}},
       .reference = reference::min,
       .gradient = {{"min_backward", {"x", "dy"}, {"dx"}}},
       .examples = extremes},
      {.name = "min_backward",
       .backward_of = "min",
       .doc = {"The gradient of `min`, which tied elements share equally."},
       .inputs = {{.name = "x", .data = "integers"}, {"dy"}},
       .outputs = {{"dx"}},
       .options = options,
       .infer = infer_max_backward,
       .implementations = {{"ties", by_type(plan_ties<float, min>, plan_ties<double, min>)}},
       .reference = reference::min_backward,
       .examples = {"x=2x19x3x5:nhwc dy=19x5 axes=0,2"}},
      {.name = "any",
       .doc = {"Whether any element along `axes`, by default all, is other than 0."},
       .inputs = {{.name = "x", .holds = Port::Holds::anything, .data = "sparse:0.1"}},
       .outputs = {truth},
       .options = options,
       .infer = infer_truth,
       .decomposition = reduce::plan_any,
       .reference = reference::any,
       .examples = {"x=2x19x3x5:nhwc axes=0,2", "x=37x7:bool axes=1 keep_dims=true"}},
      {.name = "all",
       .doc = {"Whether every element along `axes`, by default all, is other than 0."},
       .inputs = {{.name = "x", .holds = Port::Holds::anything, .data = "sparse:0.9"}},
       .outputs = {truth},
       .options = options,
       .infer = infer_truth,
       .decomposition = reduce::plan_all,
       .reference = reference::all,
       .examples = {"x=2x19x3x5:nhwc axes=0,2", "x=37x7:bool axes=1 keep_dims=true"}},
      {.name = "cumsum",
       .doc = {"The running sum along `axis`. Integers and booleans give i64."},
       .inputs = {x},
       .outputs = {y},
       .options = cumsum_options,
       .infer = infer_cumsum,
       .implementations = {{"scan", reduce::plan_cumsum}},
       .reference = reference::cumsum,
       .gradient = {{"cumsum_backward", {"dy"}, {"dx"}}},
       .examples = {"x=2x7x3x5:nhwc axis=2", "x=2x70 axis=-1 exclusive=true reverse=true",
                    "x=70x3:bool x~integers:1"}},
      {.name = "cumsum_backward",
       .backward_of = "cumsum",
       .doc = {"The gradient of `cumsum`: the running sum in the other direction."},
       .inputs = {{"dy"}},
       .outputs = {{"dx"}},
       .options = cumsum_options,
       .infer = infer_cumsum,
       .implementations = {{"scan", reduce::plan_cumsum_backward}},
       .reference = reference::cumsum_backward,
       .examples = {"dy=2x7x3x5:nChw4c axis=1", "dy=70x2 dx+=70x2 exclusive=true"}},
      {.name = "sum_to",
       .doc = {"Sums `x` down to the shape of `y`: the gradient of a broadcast."},
       .inputs = {{"x"}},
       .outputs = {shaped_port("y")},
       .infer = infer_sum_to,
       .implementations = {{"tree", by_type(plan_sum_to<float>, plan_sum_to<double>)}},
       .reference = reference::sum_to,
       .gradient = {{"broadcast", {"dy"}, {"dx"}}},
       .traits = {.may_be_identity = true, .role = FusionRole::sum_to},
       .examples = {"x=4x19x9x11:nhwc y=19x1x1", "x=4x19 y=4x19:f16"}},
  };
}

}  // namespace gradine
