// A linear layer with an epilogue that activates each block of its result, or takes each block of
// its data gradient back through the activation before it, while that block is still in the cache.
#include "compiler/fused/cpu/microkernels.h"
#include "ops/elementwise/reference.h"
#include "ops/matmul/cpu/product.h"
#include "ops/matmul/reference.h"
#include "ops/matmul/shape.h"

namespace gradine::fused {
namespace {

enum Inputs : std::size_t { kData, kWeights, kThird, kSaved };

/// The ports before the fused ones are those of `plain`.
void infer_as(std::string_view plain, Inference& call) {
  for (const Spec& input : call.inputs) {
    require(!input || input.dtype() == DType::f32, "got {}, expected only f32", input.dtype());
  }
  find_operator(plain).infer(call);
  require(call.inputs[kWeights].count() > 0, "w is empty");
}

void infer_forward(Inference& call) {
  const Formula& function = call.options<LinearAndOptions>().function;
  require(is_activation(function), "'{}' is no activation", function.name);
  infer_as("linear", call);
  call.deduce(1, call.outputs[0].shape(), DType::f32);
}

void infer_backward(Inference& call) {
  const Formula& function = call.options<LinearAndOptions>().function;
  require(is_gate(function), "'{}' is no activation's gradient", function.name);
  infer_as("linear_backward", call);
  call.expect_shape(kSaved, call.inputs[kData].shape());
}

Buffer as_rows(const Buffer& dense) { return dense.view(Spec(as_matrix(dense))); }

/// Sets each block of `to` to the function of those of `first` and `second`, which may be left out.
ProductEpilogue mapping(const Planner& plan, const Buffer& first, const Buffer& second,
                        const Buffer& to) {
  const Formula& formula = plan.options<LinearAndOptions>().function;
  return [=, function = activation_of<float>(plan, formula)](const Run& run, const Block& rows,
                                                             const Block& columns) {
    const Index pitch = to.shape().back();
    const Index joined = columns.count == pitch ? rows.count : 1;
    for (Index row = rows.first; row < rows.first + rows.count; row += joined) {
      const auto in = [&](const Buffer& each) {
        return reinterpret_cast<float*>(run.at(each, row * pitch + columns.first));
      };
      function({in(first), in(second)}, in(to), joined * columns.count);
    }
  };
}

void plan_forward(Planner& plan, const gemm::Microkernel& kernel) {
  const Buffer x = as_rows(plan.input(kData, DType::f32));
  const Buffer w = plan.unblocked(plan.input(kWeights));
  const Buffer y = plan.output(0, DType::f32);
  const Buffer z = plan.output(1) ? plan.output(1, DType::f32) : y;
  gemm::unless_masked(plan, kernel, {w}, [&](const gemm::Microkernel& chosen) {
    add_product(plan, chosen, x, w.transposed(), plan.input(kThird), as_rows(z),
                mapping(plan, z, {}, y));
  });
}

void plan_backward(Planner& plan, const gemm::Microkernel& kernel) {
  const Buffer dy = plan.input(kThird, DType::f32);
  if (const Buffer dx = plan.output(0, DType::f32)) {
    add_product(plan, kernel, as_rows(dy), plan.input(kWeights), {}, as_rows(dx),
                mapping(plan, plan.input(kSaved, DType::f32), dx, dx));
  }
  if (!plan.output(1) && !plan.output(2)) return;
  plan.call("linear_backward", {plan.input(kData), plan.input(kWeights), dy},
            {{}, plan.output(1), plan.output(2)});
}

void forward_reference(const Arrays& arrays) {
  gradine::reference::linear(arrays);
  const Array& y = arrays.outputs[0];
  for (Index i = 0; i < y.count(); ++i) {
    if (arrays.outputs[1]) arrays.outputs[1][i] = y[i];
    y[i] = gradine::reference::apply_formula(arrays.options<LinearAndOptions>().function, {y[i]});
  }
}

void backward_reference(const Arrays& arrays) {
  gradine::reference::linear_backward(arrays);
  const Array& dx = arrays.outputs[0];
  for (Index i = 0; dx && i < dx.count(); ++i) {
    dx[i] = gradine::reference::apply_formula(arrays.options<LinearAndOptions>().function,
                                              {arrays.inputs[kSaved][i], dx[i]});
  }
}

template <void (*kPlan)(Planner&, const gemm::Microkernel&)>
Operator fused_from(std::string_view plain, std::string_view name) {
  const Operator& op = find_operator(plain);
  return {
      .name = name,
      .inputs = op.inputs,
      .outputs = op.outputs,
      .options = {{"function", &LinearAndOptions::function}},
      .implementations =
          {gemm::in_int16([](Planner& plan) { kPlan(plan, gemm::int16_microkernel(plan.isa())); },
                          linear_gains_by_int16),
           {"gemm", [](Planner& plan) { kPlan(plan, gemm::microkernel(DType::f32, plan.isa())); }}},
      .flops = op.flops,
      .examples = {}};
}

}  // namespace

Operator linear_operator() {
  Operator op = fused_from<plan_forward>("linear", "linear_and");
  op.outputs.push_back(optional_port("z"));
  op.infer = infer_forward;
  op.reference = forward_reference;
  return op;
}

Operator linear_backward_operator() {
  Operator op = fused_from<plan_backward>("linear_backward", "linear_backward_and");
  op.inputs.push_back({"saved"});
  op.infer = infer_backward;
  op.reference = backward_reference;
  return op;
}

}  // namespace gradine::fused
