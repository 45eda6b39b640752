#include <gradine/ops/reduce.h>

#include "ops/broadcast.h"
#include "ops/call.h"
#include "ops/reduction.h"
#include "ops/reference.h"

namespace gradine {
namespace {

Dims reduced_axes(const ReduceOptions& options, int rank) {
  return options.axes.empty() ? identity_order(rank) : resolve_axes(options.axes, rank);
}

Shape reduced_shape(const Shape& shape, const ReduceOptions& options, bool keep_dims) {
  const Dims axes = reduced_axes(options, shape.size());
  Shape result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const bool reduced = std::ranges::count(axes, axis) > 0;
    if (!reduced || keep_dims) result.push_back(reduced ? 1 : shape[axis]);
  }
  return result;
}

void infer_sum(Inference& call) {
  const auto& options = call.options<ReduceOptions>();
  const Spec& x = call.inputs[0];
  call.deduce_like(0, reduced_shape(x.shape(), options, options.keep_dims), x);
}

template <class T>
void plan_sum(Planner& plan) {
  const Buffer x = plan.input(0);
  add_reduction<T>(plan, Reduction::sum, x, reduced_axes(plan.options<ReduceOptions>(), x.rank()),
                   plan.output(0));
}

void infer_sum_backward(Inference& call) {
  const auto& options = call.options<ReduceOptions>();
  call.expect_shape(0, reduced_shape(call.given_shape(0), options, options.keep_dims));
  call.deduce_like(0, call.given_shape(0), call.inputs[0]);
}

void plan_sum_backward(Planner& plan) {
  const Buffer dx = plan.output(0);
  const Shape kept = reduced_shape(dx.shape(), plan.options<ReduceOptions>(), true);
  plan.copy(broadcast(plan, with_unit_axes(plan, plan.input(0), kept), dx.shape()), dx);
}

void infer_sum_to(Inference& call) {
  const Spec& x = call.inputs[0];
  const Shape& shape = call.given_shape(0);
  require(broadcasts_to(shape, x.shape()), "y has shape {}, which does not broadcast to x, {}",
          shape, x.shape());
  call.deduce_like(0, shape, x);
}

template <class T>
void plan_sum_to(Planner& plan) {
  const Buffer x = plan.input(0);
  const Buffer y = plan.output(0);
  const Shape kept = joined(Dims::filled(x.rank() - y.rank(), 1), y.shape());
  Dims axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (kept[axis] == 1) axes.push_back(axis);
  }
  add_reduction<T>(plan, Reduction::sum, x, axes, y);
}

void sum_into(const Array& x, const Array& y) {
  for_each_index(x.shape, [&](const Dims& index) { y.broadcast_at(index) += x.at(index); });
}

}  // namespace

std::vector<Operator> reduce_operators() {
  const std::vector<Option> options{{"axes", &ReduceOptions::axes},
                                    {"keep_dims", &ReduceOptions::keep_dims}};
  return {
      {.name = "sum",
       .inputs = {{"x"}},
       .outputs = {{"y"}},
       .options = options,
       .infer = infer_sum,
       .implementations = {{"tree", by_type(plan_sum<float>, plan_sum<double>)}},
       .reference =
           [](const Arrays& a) {
             const Shape kept = reduced_shape(a.inputs[0].shape, a.options<ReduceOptions>(), true);
             sum_into(a.inputs[0], a.outputs[0].reshaped(kept));
           },
       .examples = {"x=3x5001", "x=4x19x9x11 axes=0,2,3", "x=4x19x9x11:nhwc axes=0,2,3",
                    "x=2x9x3x4:nChw4c axes=-1 keep_dims=true"}},
      {.name = "sum_backward",
       .inputs = {{"dy"}},
       .outputs = {{"dx"}},
       .options = options,
       .infer = infer_sum_backward,
       .implementations = {{"tiles", plan_sum_backward}},
       .reference =
           [](const Arrays& a) {
             const Array& dx = a.outputs[0];
             const Array dy =
                 a.inputs[0].reshaped(reduced_shape(dx.shape, a.options<ReduceOptions>(), true));
             for_each_index(dx.shape, [&](const Dims& i) { dx.at(i) = dy.broadcast_at(i); });
           },
       .examples = {"dy=19 dx=4x19x9x11 axes=0,2,3"}},
      {.name = "sum_to",
       .inputs = {{"x"}},
       .outputs = {{"y"}},
       .infer = infer_sum_to,
       .implementations = {{"tree", by_type(plan_sum_to<float>, plan_sum_to<double>)}},
       .reference = [](const Arrays& a) { sum_into(a.inputs[0], a.outputs[0]); },
       .may_be_identity = true,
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

Tensor ops::sum_to(const Tensor& x, const Output& y, const Context& context) {
  return call("sum_to", {x}, {y}, {}, context)[0];
}

}  // namespace gradine
