#include "gpu/engines/map.h"
#include "ops/families.h"
#include "ops/reduce/axes.h"
#include "ops/reduce/gpu/kernels.h"
#include "runtime/broadcast.h"

namespace gradine::gpu {
namespace {

/// The maxima are found again, as on the CPU.
template <class T>
void plan_shared_maxima(Planner& plan) {
  const Buffer x = readable<T>(plan, plan.input(0));
  const ReducedAxes reduced(plan.signature(), x.shape());
  const Buffer maxima =
      plan.temporary(Spec(reduced.kept, dtype_of<T>(), Layout::ordered(memory_order(x))));
  const Buffer ties = plan.temporary(maxima);
  const Buffer dy = with_unit_axes(plan, plan.input(1), reduced.kept);
  gpu::add_reduction<T>(plan, Reduction::max, x, reduced.axes, maxima);
  add_map_sum(plan, IsTie<T>(), {x, maxima}, x, reduced.axes, ties);
  add_map(plan, TieShare<T>(), {x, maxima, dy, ties}, {plan.output(0)});
}

}  // namespace

std::vector<Entry> reduce_entries() {
  return {
      as_on_cpu("sum"),
      as_on_cpu("sum_backward"),
      as_on_cpu("mean"),
      as_on_cpu("mean_backward"),
      as_on_cpu("max"),
      as_on_cpu("cumsum"),
      as_on_cpu("cumsum_backward"),
      as_on_cpu("sum_to"),
      {"max_backward", {"ties", by_type(plan_shared_maxima<float>, plan_shared_maxima<double>)}}};
}

}  // namespace gradine::gpu
