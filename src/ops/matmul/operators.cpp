#include <gradine/ops/matmul.h>
#include <gradine/ops/reduce.h>

#include "ops/families.h"
#include "ops/matmul/cpu/product.h"
#include "ops/matmul/reference.h"
#include "ops/matmul/shape.h"
#include "runtime/broadcast.h"
#include "runtime/call.h"

namespace gradine {

MatmulShape::MatmulShape(const Signature& call)
    : a(call.inputs[0].shape()), b(call.inputs[1].shape()) {
  const Shape given_a = a;
  const Shape given_b = b;
  require(!a.empty() && !b.empty(), "a has shape {} and b has {}, but neither may be a scalar", a,
          b);
  if (b.size() == 1) b.push_back(1);
  const int rank = std::max(a.size(), b.size());
  a = joined(Dims::filled(rank - a.size(), 1), a);
  b = joined(Dims::filled(rank - b.size(), 1), b);
  require(a.back() == b[rank - 2], "a has shape {} and b has {}: {} columns do not meet {} rows",
          given_a, given_b, a.back(), b[rank - 2]);
  const auto batch = common_shape(part_of(a, 0, rank - 2), part_of(b, 0, rank - 2));
  if (!batch)
    fail("a has shape {} and b has {}: the leading axes do not broadcast", given_a, given_b);
  y = joined(*batch, {a[rank - 2], b.back()});
  result = *batch;
  if (given_a.size() > 1) result.push_back(a[rank - 2]);
  if (given_b.size() > 1) result.push_back(b.back());
}

bool linear_gains_by_int16(const Signature& call) {
  const Shape& w = call.inputs[1].shape();
  return gemm::gains_by_int16(as_matrix(call.inputs[0])[0], w[0], w[1]);
}

namespace {

/// Row-major, at another shape with as many elements, unless `buffer` has that shape already.
Buffer reshaped(Planner& plan, const Buffer& buffer, const Shape& shape) {
  if (buffer.shape() == shape) return buffer;
  return plan.converted(buffer, buffer.dtype()).view(Spec(shape, buffer.dtype()));
}

/// y = a·b + bias, where `y` is seen at `shape`.
void multiply(Planner& plan, const gemm::Microkernel& kernel, const Buffer& a, const Buffer& b,
              const Buffer& bias, const Buffer& y, const Shape& shape) {
  const DType stored = y.accumulates() ? plan.signature().compute_type() : y.dtype();
  const Buffer result = y.shape() == shape ? y : plan.staging_buffer(y, stored);
  add_product(plan, kernel, a, b, bias, reshaped(plan, result, shape));
  plan.copy(result, y);
}

/// If one matrix b serves the whole stack a, the stack's rows make one matrix.
MatmulShape folded(MatmulShape shape) {
  const int rank = shape.y.size();
  if (part_of(shape.b, 0, rank - 2).product() != 1) return shape;
  const Index rows = part_of(shape.a, 0, rank - 1).product();
  shape.a = {rows, shape.a.back()};
  shape.b = part_of(shape.b, rank - 2);
  shape.y = {rows, shape.y.back()};
  return shape;
}

void infer_matmul(Inference& call) {
  const bool b_is_wider = call.inputs[1].dtype() == DType::f64;
  call.deduce(0, MatmulShape(call).result, call.stored(call.inputs[b_is_wider ? 1 : 0].dtype()));
}

void plan_matmul(Planner& plan, const gemm::Microkernel& kernel) {
  const MatmulShape shape = folded(MatmulShape(plan.signature()));
  const Buffer a = reshaped(plan, plan.input(0), shape.a);
  const Buffer b = reshaped(plan, plan.input(1), shape.b);
  gemm::unless_masked(plan, kernel, {a, b}, [&](const gemm::Microkernel& chosen) {
    multiply(plan, chosen, a, b, {}, plan.output(0), shape.y);
  });
}

void infer_matmul_backward(Inference& call) {
  call.expect_shape(2, MatmulShape(call).result);
  call.deduce_like(0, call.inputs[0].shape(), call.inputs[0]);
  call.deduce_like(1, call.inputs[1].shape(), call.inputs[1]);
}

void plan_matmul_backward(Planner& plan, const gemm::Microkernel& kernel) {
  const MatmulShape shape = folded(MatmulShape(plan.signature()));
  const Buffer dy = reshaped(plan, plan.input(2), shape.y);
  if (const Buffer da = plan.output(0)) {
    multiply(plan, kernel, dy, reshaped(plan, plan.input(1), shape.b).transposed(), {}, da,
             shape.a);
  }
  if (const Buffer db = plan.output(1)) {
    multiply(plan, kernel, reshaped(plan, plan.input(0), shape.a).transposed(), dy, {}, db,
             shape.b);
  }
}

bool matmul_gains_by_int16(const Signature& call) {
  const MatmulShape shape = folded(MatmulShape(call));
  return gemm::gains_by_int16(shape.y[shape.y.size() - 2], shape.y.back(), shape.a.back());
}

double matmul_flops(const Signature& call) {
  const MatmulShape shape(call);
  return 2 * static_cast<double>(shape.y.product()) * static_cast<double>(shape.a.back());
}

Shape linear_result(const Inference& call) {
  call.expect_rank(0, 1, kMaxRank);
  call.expect_rank(1, 2, 2);
  Shape shape = call.inputs[0].shape();
  const Shape& w = call.inputs[1].shape();
  require(shape.back() == w[1], "x has shape {}, but w of shape {} takes {} features", shape, w,
          w[1]);
  shape[shape.size() - 1] = w[0];
  return shape;
}

void infer_linear(Inference& call) {
  const Shape y = linear_result(call);
  call.expect_shape(2, {y.back()});
  call.deduce(0, y, call.stored(call.inputs[0].dtype()));
}

void plan_linear(Planner& plan, const gemm::Microkernel& kernel) {
  const Buffer x = reshaped(plan, plan.input(0), as_matrix(plan.input(0)));
  gemm::unless_masked(plan, kernel, {plan.input(1)}, [&](const gemm::Microkernel& chosen) {
    multiply(plan, chosen, x, plan.input(1).transposed(), plan.input(2), plan.output(0),
             as_matrix(plan.output(0)));
  });
}

void infer_linear_backward(Inference& call) {
  const Spec& w = call.inputs[1];
  const DType sums = call.compute_type();
  call.expect_shape(2, linear_result(call));
  call.deduce_like(0, call.inputs[0].shape(), call.inputs[0]);
  call.deduce(1, w.shape(), sums, w.layout().dense());
  call.deduce(2, {w.shape()[0]}, sums);
}

/// With x and dy as matrices of rows: dx = dy·w, dw = dyᵀ·x, and dbias sums the rows of dy. The
/// first is a gradient of x·wᵀ, and the second one of dy·w, so neither looks for masks.
void decompose_linear_backward(Planner& plan) {
  // Each part reads dy, so all of them compute in f64 if it is.
  const bool widens = plan.signature().compute_type() == DType::f64;
  const Buffer given = plan.input(2);
  const Buffer wide = widens && given.dtype() != DType::f64 ? plan.input(2, DType::f64) : given;
  const Buffer dy = reshaped(plan, wide, as_matrix(given));
  const Buffer w = plan.input(1);
  if (plan.output(0)) {
    plan.call("matmul_backward",
              {plan.input(0), plan.unblocked(w).transposed(), reshaped(plan, dy, given.shape())},
              {plan.output(0), {}});
  }
  if (plan.output(1)) {
    const Buffer x = reshaped(plan, plan.input(0), as_matrix(plan.input(0)));
    plan.call("matmul_backward", {dy, w, x}, {{}, plan.output(1)});
  }
  plan.call("sum", {dy}, {plan.output(2)}, ReduceOptions{.axes = 0});
}

double linear_flops(const Signature& call) {
  return 2 * static_cast<double>(call.inputs[0].count()) *
         static_cast<double>(call.inputs[1].shape()[0]);
}

/// `kPlan` on the bf16 microkernel where `supports` allows, on the int16 one where that `gains`,
/// and else in the type of the arithmetic.
template <void (*kPlan)(Planner&, const gemm::Microkernel&)>
std::vector<Implementation> products(Support (*supports)(const Signature&),
                                     bool (*gains)(const Signature&)) {
  return {gemm::in_pairs([](Planner& plan) { kPlan(plan, gemm::bf16_microkernel(plan.isa())); },
                         supports),
          gemm::in_int16([](Planner& plan) { kPlan(plan, gemm::int16_microkernel(plan.isa())); },
                         gains),
          {"gemm", [](Planner& plan) {
             kPlan(plan, gemm::microkernel(plan.signature().compute_type(), plan.isa()));
           }}};
}

Support forward_in_bf16(const Signature& call) {
  return gemm::supports_bf16(call, {call.inputs[0]}, call.inputs[1], call.outputs[0]);
}

Support backward_in_bf16(const Signature& call) {
  return gemm::supports_bf16(call, {call.inputs[0], call.inputs[2]}, call.inputs[1],
                             call.outputs[0]);
}

/// Each of the first two gradients costs one forward pass.
template <double (*kForward)(const Signature&)>
double backward_flops(const Signature& call) {
  return (call.outputs[0] ? kForward(call) : 0) + (call.outputs[1] ? kForward(call) : 0);
}

}  // namespace

std::vector<Operator> matmul_operators() {
  return {
      {.name = "matmul",
       .doc = {"[..., M, K] times [..., K, N], as NumPy's."},
       .inputs = {{"a"}, {"b"}},
       .outputs = {{"y"}},
       .infer = infer_matmul,
       .implementations = products<plan_matmul>(forward_in_bf16, matmul_gains_by_int16),
       .reference = reference::matmul,
       .gradient = {{"matmul_backward", {"a", "b", "dy"}, {"da", "db"}}},
       .traits = {.role = FusionRole::matrix_product},
       .flops = matmul_flops,
       .examples = {"a=13x30 b=30x21", "a=2x1x7x5 b=3x5x9:acb", "a=3x4x5 b=5", "a=5 b=2x5x3",
                    "a=2x7x5:bf16 b=2x5x9:bf16", "a=2x7x5 b=2x5x9 precision=fast"}},
      {.name = "matmul_backward",
       .backward_of = "matmul",
       .doc = {"The gradients of `matmul`."},
       .results = "MatmulGradients",
       .inputs = {{"a"}, {"b"}, {"dy"}},
       .outputs = {gradient_port("da"), gradient_port("db")},
       .infer = infer_matmul_backward,
       .implementations = products<plan_matmul_backward>(backward_in_bf16, matmul_gains_by_int16),
       .reference = reference::matmul_backward,
       .flops = backward_flops<matmul_flops>,
       .examples = {"a=2x1x7x5 b=3x5x9 dy=2x3x7x9 da=auto db+=3x5x9",
                    "a=2x7x6:bf16 b=2x6x9:bf16 dy=2x7x9:bf16 da=auto db=auto",
                    "a=7x6 b=6x9 dy=7x9 da=auto db=auto precision=fast"}},
      {.name = "linear",
       .doc = {"x·wᵀ + bias, for `x` [..., I], `w` [O, I] and `bias` [O]."},
       .inputs = {{"x"}, {"w"}, optional_port("bias")},
       .outputs = {{"y"}},
       .infer = infer_linear,
       .implementations = products<plan_linear>(forward_in_bf16, linear_gains_by_int16),
       .reference = reference::linear,
       .gradient = {{"linear_backward", {"x", "w", "dy"}, {"dx", "dw", "dbias"}}},
       .traits = {.role = FusionRole::linear},
       .flops = linear_flops,
       .examples = {"x=13x300 w=21x300 bias=21", "x=2x3x5:cab w=7x5", "x=2x9000 w=3x9000 bias=3",
                    "x=7x10:bf16 w=9x10:bf16 bias=9", "x=7x300 w=21x300 bias=21 precision=fast"}},
      {.name = "linear_backward",
       .backward_of = "linear",
       .doc = {"The gradients of `linear`."},
       .results = "LinearGradients",
       .inputs = {{"x"}, {"w"}, {"dy"}},
       .outputs = {gradient_port("dx"), gradient_port("dw"), optional_port("dbias")},
       .infer = infer_linear_backward,
       .decomposition = decompose_linear_backward,
       .reference = reference::linear_backward,
       .traits = {.role = FusionRole::linear_gradient},
       .flops = backward_flops<linear_flops>,
       .examples = {"x=2x7x30 w=21x30 dy=2x7x21 dx=auto dw=auto dbias=auto"}},
  };
}

Tensor ops::matmul(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call(families::matmul, "matmul", {a, b}, {y}, {}, context)[0];
}

ops::MatmulGradients ops::matmul_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                          const Output& da, const Output& db,
                                          const Context& context) {
  const std::vector<Tensor> results =
      call(families::matmul, "matmul_backward", {a, b, dy}, {da, db}, {}, context);
  return {results[0], results[1]};
}

Tensor ops::linear(const Tensor& x, const Tensor& w, const Tensor& bias, const Output& y,
                   const Context& context) {
  return call(families::matmul, "linear", {x, w, bias}, {y}, {}, context)[0];
}

ops::LinearGradients ops::linear_backward(const Tensor& x, const Tensor& w, const Tensor& dy,
                                          const Output& dx, const Output& dw, const Output& dbias,
                                          const Context& context) {
  const std::vector<Tensor> results =
      call(families::matmul, "linear_backward", {x, w, dy}, {dx, dw, dbias}, {}, context);
  return {results[0], results[1], results[2]};
}

}  // namespace gradine
