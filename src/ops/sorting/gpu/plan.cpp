#include "gpu/engines/sort.h"
#include "ops/common/for_each.h"
#include "ops/families.h"
#include "ops/sorting/loops.h"
#include "ops/sorting/plans.h"

namespace gradine::gpu {
namespace {

void add_gpu_ranking(Planner& plan, const sorting::Ranking& ranking) {
  const Index count = ranking.x.count();
  const Divisor extent = ranking.lines.extent;
  const Divisor inner = ranking.lines.inner;
  const Buffer items = array_of<KeyedRow>(plan, count);
  add_for_each(plan, count, 1, [=](const Run& run) {
    return sorting::ListKeys{ranking.keys(run), run.data<KeyedRow>(items)};
  });
  const Buffer by_key = sorted(plan, items);

  Buffer ranks;
  if (count > extent.value()) {
    ranks = array_of<KeyedRow>(plan, count);
    add_for_each(plan, count, 1, [=](const Run& run) {
      return sorting::ListLines{extent, inner, run.data<KeyedRow>(by_key),
                                run.data<KeyedRow>(ranks)};
    });
    ranks = sorted(plan, ranks);
  }
  add_for_each(plan, ranking.indices.count(), 1, [=, k = Divisor(ranking.k)](const Run& run) {
    return sorting::ListIndices{extent,
                                inner,
                                k,
                                run.data<KeyedRow>(by_key),
                                run.data<KeyedRow>(ranks),
                                run.data<Index>(ranking.indices)};
  });
}

}  // namespace

std::vector<Entry> sorting_entries() {
  const Implementation merge{"merge", sorting::ranked_by(add_gpu_ranking)};
  return {as_on_cpu(families::sorting, "argmax"),
          as_on_cpu(families::sorting, "argmin"),
          {"sort", merge},
          {"argsort", merge},
          {"topk", merge}};
}

}  // namespace gradine::gpu
