#include <gradine/ops/elementwise.h>

#include "ops/broadcast.h"
#include "ops/call.h"
#include "ops/elementwise/kernels.h"
#include "ops/map.h"
#include "ops/reference.h"

namespace gradine {
namespace {

void infer(Inference& call) {
  const Spec& a = call.inputs.front();
  const Spec& b = call.inputs.back();
  const std::optional<Shape> shape = common_shape(a.shape(), b.shape());
  if (!shape) fail("the shapes {} and {} do not broadcast", a.shape(), b.shape());
  call.deduce_like(0, *shape, a.shape() == *shape ? a : b);
}

template <class T>
PlanFunction planned(MapLeaf<T>* ElementwiseKernels<T>::* leaf) {
  return [leaf](Planner& plan) {
    std::vector<Buffer> inputs{plan.input(0)};
    if (plan.signature().inputs.size() > 1) inputs.push_back(plan.input(1));
    add_map<T>(plan, ElementwiseKernels<T>::get(plan.isa()).*leaf, inputs, {plan.output(0)});
  };
}

Operator elementwise(std::string_view name, std::vector<Port> inputs, Port output,
                     PlanFunction plan, double (*formula)(double, double),
                     std::vector<std::string> examples) {
  const auto reference = [formula](const Arrays& arrays) {
    for_each_index(arrays.outputs[0].shape, [&](const Dims& index) {
      arrays.outputs[0].at(index) = formula(arrays.inputs.front().broadcast_at(index),
                                            arrays.inputs.back().broadcast_at(index));
    });
  };
  return {.name = name,
          .inputs = std::move(inputs),
          .outputs = {output},
          .infer = infer,
          .implementations = {{"map", std::move(plan)}},
          .reference = reference,
          .in_place = true,
          .examples = std::move(examples)};
}

}  // namespace

std::vector<Operator> elementwise_operators() {
  using F = ElementwiseKernels<float>;
  using D = ElementwiseKernels<double>;
  return {
      elementwise("add", {{"a"}, {"b"}}, {"y"}, by_type(planned(&F::add), planned(&D::add)),
                  [](double a, double b) { return a + b; },
                  {"a=2x19x5x7:nhwc b=19x1x1", "a=2x8x5x7:nChw4c b=2x8x5x7:nChw4c:f16",
                   "a=2x9x5x7:nChw4c b=2x9x5x7 y+=nhwc"}),
      elementwise("relu", {{"x"}}, {"y"}, by_type(planned(&F::relu), planned(&D::relu)),
                  [](double x, double) { return x < 0 ? 0 : x; }, {"x=3x701"}),
      elementwise("relu_backward", {{"x"}, {"dy"}}, {"dx"},
                  by_type(planned(&F::relu_backward), planned(&D::relu_backward)),
                  [](double x, double dy) { return x <= 0 ? 0 : dy; }, {"x=3x701 dy=3x701"}),
  };
}

Tensor ops::add(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call("add", {a, b}, {y}, {}, context)[0];
}

Tensor ops::relu(const Tensor& x, const Output& y, const Context& context) {
  return call("relu", {x}, {y}, {}, context)[0];
}

Tensor ops::relu_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                          const Context& context) {
  return call("relu_backward", {x, dy}, {dx}, {}, context)[0];
}

}  // namespace gradine
