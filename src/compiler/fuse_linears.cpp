#include "compiler/fused/fused.h"
#include "compiler/passes.h"
#include "compiler/patterns.h"

namespace gradine::graph {
namespace {

/// An epilogue needs each sum whole in one task. A longer one may have to be split.
constexpr Index kLongestSum = 1 << 13;

/// Whether the product that gives `result` can take `next` as its epilogue.
bool can_join(const Ir& ir, const Call& product, const Call& next, Index depth) {
  const Spec& result = ir.spec(product.outputs[0]);
  const auto is_f32 = [&](ValueId id) {
    return id == kNoValue || ir.spec(id).dtype() == DType::f32;
  };
  const auto is_alike = [&](ValueId id) { return ir.spec(id) == result; };
  return product.context == next.context && depth > 0 && depth <= kLongestSum &&
         result == Spec(result.shape()) && std::ranges::all_of(product.inputs, is_f32) &&
         std::ranges::all_of(next.inputs, is_alike) && is_alike(next.outputs[0]);
}

}  // namespace

void fuse_linears(Ir& ir) {
  const Patterns graph(ir);
  const Uses uses(ir);
  for (Call& next : ir.calls) {
    if (!next.op->traits.elementwise) continue;
    const Formula formula = formula_of(next);
    const ValueId given = next.inputs.back();
    Call* const product = graph.producer(given);
    // A later reader computes the activation again, so that it need not be kept.
    if (product == nullptr || &ir.calls[uses.readers(given).front()] != &next) continue;

    if (plays(product, FusionRole::linear) && fused::is_activation(formula) &&
        can_join(ir, *product, next, ir.spec(product->inputs[1]).shape()[1])) {
      product->op = &find_operator("linear_and");
      product->outputs = {next.outputs[0], given};
    } else if (plays(product, FusionRole::linear_gradient) && fused::is_gate(formula) &&
               graph.private_producer(next, given) != nullptr &&
               uses.producer(next.inputs[0]) < uses.producer(given) &&
               can_join(ir, *product, next, ir.spec(product->inputs[1]).shape()[0])) {
      product->op = &find_operator("linear_backward_and");
      product->inputs.push_back(next.inputs[0]);
      product->outputs[0] = next.outputs[0];
    } else {
      continue;
    }
    product->options = fused::LinearAndOptions{formula};
    next.outputs[0] = kNoValue;
  }
}

}  // namespace gradine::graph
