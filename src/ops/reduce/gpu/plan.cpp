#include "gpu/engines/map.h"
#include "ops/families.h"
#include "ops/reduce/axes.h"
#include "ops/reduce/gpu/kernels.h"
#include "runtime/broadcast.h"

namespace gradine::gpu {
namespace {

/// The extremes are found again, as on the CPU.
template <class T, Reduction kKind>
void plan_shared_extremes(Planner& plan) {
  const Buffer x = readable<T>(plan, plan.input(0));
  const ReducedAxes reduced(plan.signature(), x.shape());
  const Buffer extremes =
      plan.temporary(Spec(reduced.kept, dtype_of<T>(), Layout::ordered(memory_order(x))));
  const Buffer ties = plan.temporary(extremes);
  const Buffer dy = with_unit_axes(plan, plan.input(1), reduced.kept);
  gpu::add_reduction<T>(plan, kKind, x, reduced.axes, extremes);
  add_map_sum(plan, IsTie<T>(), {x, extremes}, x, reduced.axes, ties);
  add_map(plan, TieShare<T>(), {x, extremes, dy, ties}, {plan.output(0)});
}

template <Reduction kKind>
Implementation ties() {
  return {"ties", by_type(plan_shared_extremes<float, kKind>, plan_shared_extremes<double, kKind>)};
}

}  // namespace

std::vector<Entry> reduce_entries() {
  return {as_on_cpu(families::reduce, "sum"),      as_on_cpu(families::reduce, "sum_backward"),
          as_on_cpu(families::reduce, "mean"),     as_on_cpu(families::reduce, "mean_backward"),
          as_on_cpu(families::reduce, "max"),      as_on_cpu(families::reduce, "min"),
          as_on_cpu(families::reduce, "cumsum"),   as_on_cpu(families::reduce, "cumsum_backward"),
          as_on_cpu(families::reduce, "sum_to"),   {"max_backward", ties<Reduction::max>()},
          {"min_backward", ties<Reduction::min>()}};
}

}  // namespace gradine::gpu
