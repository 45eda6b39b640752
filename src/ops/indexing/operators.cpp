#include "ops/common/promotion.h"
#include "ops/families.h"
#include "ops/indexing/addressing.h"
#include "ops/indexing/plans.h"
#include "ops/indexing/reference.h"
#include "runtime/call.h"

namespace gradine {

template <>
inline constexpr std::array kNames<ScatterReduction>{"none", "add", "mul", "max", "min"};

namespace {

using indexing::Addressing;

void infer_gather(Inference& call) {
  const Spec& x = call.inputs[0];
  call.deduce(0, Addressing(call, x.shape()).picked, x.dtype());
}

void infer_gather_backward(Inference& call) {
  call.deduce(0, call.given_shape(0), call.stored(call.inputs[0].dtype()));
  call.expect_shape(0, Addressing(call, call.given_shape(0)).picked);
}

void check_updates(const Inference& call) {
  const Spec& x = call.inputs[0];
  const Addressing addressing(call, x.shape());
  name_of(addressing.reduction);
  call.expect_shape(2, addressing.picked);
  require(category_of(x.dtype()) == category_of(call.inputs[2].dtype()),
          "x is {} and updates is {}, expected both floating, both integer or both bool", x.dtype(),
          call.inputs[2].dtype());
}

void infer_scatter(Inference& call) {
  check_updates(call);
  call.deduce(0, call.inputs[0].shape(), call.inputs[0].dtype());
  require_category(call, call.inputs[0].dtype());
}

void infer_scatter_backward(Inference& call) {
  check_updates(call);
  call.expect_shape(3, call.inputs[0].shape());
  call.deduce_like(0, call.inputs[0].shape(), call.inputs[0]);
  call.deduce_like(1, call.inputs[2].shape(), call.inputs[2]);
}

constexpr Port kIndices{.name = "indices", .holds = Port::Holds::integers};

constexpr Port any_port(std::string_view name) {
  return {.name = name, .holds = Port::Holds::anything};
}

/// What sets a gather or a scatter and its backward operator apart from those of the other form.
struct Form {
  std::string_view name;
  std::string_view backward;
  Doc doc;
  Doc backward_doc;
  std::vector<Option> options;
  std::vector<std::string> examples;
  std::vector<std::string> backward_examples;
};

void add_pair(const Form& form, Operator forward, Operator backward,
              std::vector<Operator>& operators) {
  forward.name = backward.backward_of = form.name;
  forward.doc = form.doc;
  forward.examples = form.examples;
  backward.name = form.backward;
  backward.doc = form.backward_doc;
  backward.examples = form.backward_examples;
  for (Operator* const op : {&forward, &backward}) {
    op->options = form.options;
    op->implementations = {indexing::implemented_with(indexing::kCpuPickSteps)};
    op->make_valid = reference::draw_tuples;
    operators.push_back(std::move(*op));
  }
}

void add_gather(const Form& form, std::vector<Operator>& operators) {
  add_pair(form,
           {.name = {},
            .inputs = {any_port("x"), kIndices},
            .outputs = {any_port("y")},
            .infer = infer_gather,
            .reference = reference::gather_indexed,
            .gradient = {{form.backward, {"dy", "indices"}, {"dx"}}},
            .examples = {}},
           {.name = {},
            .inputs = {{"dy"}, kIndices},
            .outputs = {shaped_port("dx")},
            .infer = infer_gather_backward,
            .reference = reference::gather_indexed_backward,
            .examples = {}},
           operators);
}

void add_scatter(const Form& form, std::vector<Operator>& operators) {
  add_pair(form,
           {.name = {},
            .inputs = {any_port("x"), kIndices, any_port("updates")},
            .outputs = {any_port("y")},
            .infer = infer_scatter,
            .reference = reference::scatter_indexed,
            .gradient = {{form.backward, {"x", "indices", "updates", "dy"}, {"dx", "dupdates"}}},
            .examples = {}},
           {.name = {},
            .results = "ScatterGradients",
            .inputs = {{"x"}, kIndices, {"updates"}, {"dy"}},
            .outputs = {gradient_port("dx"), gradient_port("dupdates")},
            .infer = infer_scatter_backward,
            .reference = reference::scatter_indexed_backward,
            .examples = {}},
           operators);
}

}  // namespace

std::vector<Operator> indexing_operators() {
  std::vector<Operator> operators;
  add_gather({.name = "gather_elements",
              .backward = "gather_elements_backward",
              .doc = {"PyTorch's `gather`. On axis 1, `y[i, j, k] = x[i, indices[i, j, k], k]`."},
              .backward_doc = {"The gradient of `gather_elements`. `dx` needs a shape."},
              .options = {positional({"axis", &GatherOptions::axis})},
              .examples = {"x=2x5x7:nwc indices=2x9x4:i64 axis=1",
                           "x=3x5:bool indices=3x2:i32 axis=-1 x~integers:1"},
              .backward_examples = {"dy=2x9x4 indices=2x9x4:i32 dx+=2x5x7 axis=1"}},
             operators);
  add_gather(
      {.name = "gather_nd",
       .backward = "gather_nd_backward",
       .doc =
           {"Indexes `x` by the tuples on the last axis of `indices`, as ONNX's GatherND.\n\n"
            "The first `batch_dims` axes of both are shared, and the tuples index the next ones."},
       .backward_doc = {"The gradient of `gather_nd`. `dx` needs a shape."},
       .options = {positional({"batch_dims", &GatherNdOptions::batch_dims})},
       .examples = {"x=3x4x5 indices=2x7x2:i64", "x=2x3x4 indices=2x5x2:i32 batch_dims=1"},
       .backward_examples = {"dy=2x5x4 indices=2x5x1:i64 dx=2x3x4 batch_dims=1"}},
      operators);
  add_scatter(
      {.name = "scatter_elements",
       .backward = "scatter_elements_backward",
       .doc = {"A copy of `x` with `updates` put where `gather_elements` would read.\n\n"
               "They are applied in row-major order, so with no reduction the last one wins."},
       .backward_doc = {"The gradients of `scatter_elements`."},
       .options = {positional({"axis", &ScatterElementsOptions::axis}),
                   {"reduction", &ScatterElementsOptions::reduction}},
       .examples = {"x=3x5 indices=2x7:i64 updates=2x7 axis=1",
                    "x=3x5 indices=4x5:i32 updates=4x5 reduction=max",
                    "x=5:i32 indices=9:i64 updates=9:i32 reduction=mul ~integers:5"},
       .backward_examples =
           {"x=3x5 indices=4x5:i64 updates=4x5 dy=3x5 dx=f32 dupdates=f32 reduction=mul"}},
      operators);
  add_scatter(
      {.name = "scatter_nd",
       .backward = "scatter_nd_backward",
       .doc = {"A copy of `x` with `updates` put where `gather_nd` would read.\n\n"
               "They are applied in row-major order, so with no reduction the last one wins."},
       .backward_doc = {"The gradients of `scatter_nd`."},
       .options = {{"reduction", &ScatterNdOptions::reduction},
                   {"batch_dims", &ScatterNdOptions::batch_dims}},
       .examples = {"x=3x2x5 indices=7x2:i64 updates=7x5",
                    "x=2x3x5 indices=2x4x1:i32 updates=2x4x5 batch_dims=1 reduction=add",
                    "x=3x5 indices=4x1:i64 updates=4x5 reduction=mul"},
       .backward_examples =
           {"x=3x5 indices=4x1:i64 updates=4x5 dy=3x5 dx=f32 dupdates=f32 reduction=min"}},
      operators);
  return operators;
}

Tensor ops::gather_elements(const Tensor& x, const Tensor& indices, const Output& y,
                            const GatherOptions& options, const Context& context) {
  return call(families::indexing, "gather_elements", {x, indices}, {y}, options, context)[0];
}

Tensor ops::gather_elements_backward(const Tensor& dy, const Tensor& indices, const Output& dx,
                                     const GatherOptions& options, const Context& context) {
  return call(families::indexing, "gather_elements_backward", {dy, indices}, {dx}, options,
              context)[0];
}

Tensor ops::scatter_elements(const Tensor& x, const Tensor& indices, const Tensor& updates,
                             const Output& y, const ScatterElementsOptions& options,
                             const Context& context) {
  return call(families::indexing, "scatter_elements", {x, indices, updates}, {y}, options,
              context)[0];
}

ops::ScatterGradients ops::scatter_elements_backward(const Tensor& x, const Tensor& indices,
                                                     const Tensor& updates, const Tensor& dy,
                                                     const Output& dx, const Output& dupdates,
                                                     const ScatterElementsOptions& options,
                                                     const Context& context) {
  const std::vector<Tensor> results =
      call(families::indexing, "scatter_elements_backward", {x, indices, updates, dy},
           {dx, dupdates}, options, context);
  return {results[0], results[1]};
}

Tensor ops::gather_nd(const Tensor& x, const Tensor& indices, const Output& y,
                      const GatherNdOptions& options, const Context& context) {
  return call(families::indexing, "gather_nd", {x, indices}, {y}, options, context)[0];
}

Tensor ops::gather_nd_backward(const Tensor& dy, const Tensor& indices, const Output& dx,
                               const GatherNdOptions& options, const Context& context) {
  return call(families::indexing, "gather_nd_backward", {dy, indices}, {dx}, options, context)[0];
}

Tensor ops::scatter_nd(const Tensor& x, const Tensor& indices, const Tensor& updates,
                       const Output& y, const ScatterNdOptions& options, const Context& context) {
  return call(families::indexing, "scatter_nd", {x, indices, updates}, {y}, options, context)[0];
}

ops::ScatterGradients ops::scatter_nd_backward(const Tensor& x, const Tensor& indices,
                                               const Tensor& updates, const Tensor& dy,
                                               const Output& dx, const Output& dupdates,
                                               const ScatterNdOptions& options,
                                               const Context& context) {
  const std::vector<Tensor> results =
      call(families::indexing, "scatter_nd_backward", {x, indices, updates, dy}, {dx, dupdates},
           options, context);
  return {results[0], results[1]};
}

}  // namespace gradine
