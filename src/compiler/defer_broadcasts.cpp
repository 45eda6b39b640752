// In squeeze-and-excite, y = x·f(mean(x)), the gradient of x is dy·f plus the mean's gradient. As
// differentiated, each term is a tensor of x's size, and a third call adds them. After this pass
// and `fuse_chains`, one call reads dy and two values for each image and channel.
#include "compiler/passes.h"
#include "compiler/patterns.h"
#include "core/geometry.h"
#include "ops/pool/pooling.h"

namespace gradine::graph {
namespace {

/// If the call is the gradient of an average over whole maps, what it divides dy by.
std::optional<double> global_divisor(const Ir& ir, const Call& call) {
  if (call.op->backward_of != "avg_pool" && call.op->backward_of != "mean") return {};
  const Spec& dy = ir.spec(call.inputs[0]);
  const Spec& dx = ir.spec(call.outputs[0]);
  if (dx.count() == 0 || dx.rank() < 3 || dx.rank() > 2 + kSpatialAxes ||
      dy.shape() != joined(part_of(dx.shape(), 0, 2), Dims::filled(dx.rank() - 2, 1))) {
    return {};
  }
  if (call.op->backward_of == "mean") return part_of(dx.shape(), 2).product();
  const Signature signature = resolve(ir.problem(call), call.run_context().precision);
  return pool::Pooling(signature, dx.shape()).global_divisor();
}

/// Has the gradient of a global average give one pixel of each map, for the sum to broadcast.
bool shrink_average_gradient(Ir& ir, const Patterns& graph, Call& sum, int term) {
  Call* const call = graph.private_producer(sum, sum.inputs[term]);
  const Spec y = ir.spec(sum.outputs[0]);
  if (call == nullptr || ir.spec(sum.inputs[1 - term]).shape() != y.shape()) return false;
  const std::optional<double> divisor = global_divisor(ir, *call);
  if (!divisor) return false;
  call->op = &find_operator("avg_pool_backward");
  call->options = AvgPoolOptions{.output_size = 1, .divisor = static_cast<Index>(*divisor)};
  const Spec pixels(ir.spec(call->inputs[0]).shape(), ir.spec(call->outputs[0]).dtype(), {},
                    y.device());
  sum.inputs[term] = call->outputs[0] = ir.add_value(pixels);
  return true;
}

/// If only the sum reads this term, and it is the gradient of a product whose other factor is
/// broadcast, takes it out of its call and returns a call that computes it alone.
std::optional<Call> take_product_gradient(Ir& ir, const Uses& uses, const Call& sum, ValueId term) {
  if (!ir.is_in_arena(term) || uses.readers(term).size() != 1) return {};
  Call& call = ir.calls[uses.producer(term)];
  const auto output = std::ranges::find(call.outputs, term);
  if (call.op->backward_of != "mul" || output == call.outputs.end() || call.context != sum.context)
    return {};
  const ValueId dy = call.inputs.back();
  const ValueId other = call.inputs[output == call.outputs.begin() ? 1 : 0];
  if (ir.spec(term) != ir.spec(dy) || ir.spec(other).count() >= ir.spec(dy).count()) return {};
  *output = kNoValue;
  return Call{&find_operator("mul"), {}, {dy, other}, {term}, call.context};
}

}  // namespace

void defer_broadcasts(Ir& ir) {
  const Patterns graph(ir);
  const Uses uses(ir);
  Insertions products;
  for (Index position = 0; position < std::ssize(ir.calls); ++position) {
    Call& sum = ir.calls[position];
    if (!plays(&sum, FusionRole::sum)) continue;
    // A chain has one result before each stage, so one product at most.
    for (const ValueId term : sum.inputs) {
      if (products.contains(position)) break;
      if (auto product = take_product_gradient(ir, uses, sum, term))
        products.emplace(position, std::move(*product));
    }
    if (!shrink_average_gradient(ir, graph, sum, 1)) shrink_average_gradient(ir, graph, sum, 0);
  }
  ir.insert(products);
}

}  // namespace gradine::graph
