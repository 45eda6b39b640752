#include "ops/sorting/plans.h"

#include <gradine/ops/slicing.h>

#include "ops/common/for_each.h"
#include "ops/common/promotion.h"
#include "ops/sorting/loops.h"
#include "runtime/broadcast.h"

namespace gradine::sorting {
namespace {

/// Each pass keeps the winner of each chunk, until a line is one chunk.
void add_chunked_argmax(Planner& plan, const Ranking& ranking) {
  const AlongAxis& lines = ranking.lines;
  Buffer earlier;
  Index extent = lines.extent;
  do {
    const Chunks chunks = chunks_of(plan, lines.outer, extent, lines.inner);
    const Buffer winners = array_of<KeyedRow>(plan, chunks.are_whole_lines() ? 0 : chunks.count());
    add_for_each(plan, chunks.count(), chunks.length, [=](const Run& run) {
      const Keys keys{run.data<void>(ranking.x), ranking.x.dtype(), ranking.descending, true};
      return FindLowest{chunks, keys, run.data<KeyedRow>(earlier), run.data<KeyedRow>(winners),
                        run.data<Index>(ranking.indices)};
    });
    earlier = winners;
    extent = chunks.per_line.value();
  } while (extent > 1);
}

void plan_first_extreme(Planner& plan, bool greatest) {
  const std::optional<Index> given = plan.options<ArgmaxOptions>().axis;
  Dims order = given ? memory_order(plan.input(0)) : identity_order(plan.input(0).rank());
  const Buffer x = plan.input(0, loop_type(plan.signature()), Layout::ordered(order));
  Shape shape = x.shape();
  if (!given) {
    shape = {x.count()};
    order = {0};
  }
  const int axis = resolve_axis(given.value_or(0), shape.size());
  const AlongAxis lines(shape, order, axis);
  shape[axis] = 1;
  const Buffer indices = plan.temporary(Spec(shape, DType::i64, Layout::ordered(order)));

  AddRanking add = add_chunked_argmax;
  if (!is_gpu(plan.device()) && is_floating(x.dtype()) && lines.extent <= INT32_MAX) {
    add = x.dtype() == DType::f64 ? add_cpu_argmax<double> : add_cpu_argmax<float>;
  }
  add(plan, {lines, 1, greatest, x, indices});
  plan.copy(with_unit_axes(plan, indices, plan.output(0).shape()), plan.output(0));
}

}  // namespace

TopkOptions as_topk(const Signature& call, const Shape& x) {
  if (const auto* const sort = std::any_cast<SortOptions>(&call.any_options)) {
    const int axis = resolve_axis(sort->axis, x.size());
    return {x[axis], axis, sort->descending};
  }
  const auto& [k, axis, largest] = call.options<TopkOptions>();
  return {k, resolve_axis(axis, x.size()), largest};
}

PlanFunction ranked_by(AddRanking add_ranking) {
  return [add_ranking](Planner& plan) {
    const auto [k, axis, largest] = as_topk(plan.signature(), plan.input(0).shape());
    const std::size_t last = plan.signature().outputs.size() - 1;
    const Dims order = memory_order(plan.input(0));
    const Buffer x = plan.input(0, loop_type(plan.signature()), Layout::ordered(order));
    const Buffer indices = plan.output(last, DType::i64, Layout::ordered(order));
    add_ranking(plan,
                {AlongAxis(x.shape(), order, static_cast<int>(axis)), k, largest, x, indices});
    if (last == 0) return;
    plan.call("gather_elements", {plan.input(0), indices}, {plan.output(0)}, GatherOptions{axis});
  };
}

void plan_unsort(Planner& plan) {
  const Buffer dx = plan.output(0);
  plan.call("gather_elements_backward", {plan.input(0), plan.input(1)}, {dx},
            GatherOptions{as_topk(plan.signature(), dx.shape()).axis});
}

void plan_argmax(Planner& plan) { plan_first_extreme(plan, true); }
void plan_argmin(Planner& plan) { plan_first_extreme(plan, false); }

}  // namespace gradine::sorting
