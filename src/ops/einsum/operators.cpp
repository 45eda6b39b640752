#include <gradine/ops/einsum.h>

#include "ops/einsum/contraction.h"
#include "ops/einsum/equation.h"
#include "ops/einsum/reference.h"
#include "ops/families.h"
#include "runtime/call.h"

namespace gradine {

template <>
struct Spelling<std::string> {
  static std::string print(const std::string& value) { return einstein::without_spaces(value); }
  static std::string parse(std::string_view word) { return std::string(word); }
};

namespace {

void infer_einsum(Inference& call) {
  const einstein::Equation equation(call);
  const DType first = call.inputs[0].dtype();
  const bool all_alike =
      std::ranges::count(call.inputs, first, &Spec::dtype) == std::ssize(call.inputs);
  const DType promoted = all_alike ? first : call.compute_type();
  // As for a sum, a result without axes is never narrowed to 16 bits.
  call.deduce(0, equation.shape(equation.result),
              equation.result.empty() ? promoted : call.stored(promoted));
}

void infer_einsum_backward(Inference& call) {
  const einstein::Equation equation(call);
  const Index operand = call.options<EinsumBackwardOptions>().operand;
  require(operand >= 0 && operand < std::ssize(equation.operands),
          "operand is {}, expected 0 to {}", operand, equation.operands.size() - 1);
  call.expect_shape(0, equation.shape(equation.result));
  const Spec& x = call.inputs[equation.first + operand];
  call.deduce_like(0, x.shape(), x);
}

}  // namespace

std::vector<Operator> einsum_operators() {
  return {
      {.name = "einsum",
       .doc = {"The sum of products that `equation` spells in Einstein's notation, as NumPy's."},
       .inputs = {{"x"}},
       .outputs = {{"y"}},
       .options = {required({"equation", &EinsumOptions::equation})},
       .infer = infer_einsum,
       .decomposition = einstein::decompose,
       .reference = reference::einsum,
       .variadic = true,
       .examples = {"x=2x3x4x5 x=2x6x3x5 equation=bhqd,bkhd->bhqk", "x=3x4x3 equation=iji->i",
                    "x=2x1x3 x=3x4 x=5x4 equation=...i,ij,...j"}},
      {.name = "einsum_backward",
       .backward_of = "einsum",
       .doc = {"The gradient of the operand of `einsum` at position `operand`."},
       .inputs = {{"dy"}, {"x"}},
       .outputs = {{"dx"}},
       .options = {required({"equation", &EinsumBackwardOptions::equation}),
                   required({"operand", &EinsumBackwardOptions::operand})},
       .infer = infer_einsum_backward,
       .decomposition = einstein::decompose_backward,
       .reference = reference::einsum_backward,
       .variadic = true,
       .examples = {"dy=2x7 x=2x5 x=7x5x5 equation=bi,kii->bk operand=1"}}};
}

Tensor ops::einsum(const std::vector<Tensor>& xs, const Output& y, const EinsumOptions& options,
                   const Context& context) {
  return call(families::einsum, "einsum", xs, {y}, options, context)[0];
}

Tensor ops::einsum_backward(const Tensor& dy, const std::vector<Tensor>& xs, const Output& dx,
                            const EinsumBackwardOptions& options, const Context& context) {
  std::vector<Tensor> inputs = xs;
  inputs.insert(inputs.begin(), dy);
  return call(families::einsum, "einsum_backward", inputs, {dx}, options, context)[0];
}

}  // namespace gradine
