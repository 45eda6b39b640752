#include "ops/common/radix_sort.h"
#include "ops/indexing/plans.h"

namespace gradine::indexing {
namespace {

void add_picks(Planner& plan, const Locate& loop, const Buffer& indices, const Buffer& picks) {
  plan.step([=, op = plan.signature().op->name](const Run& run) {
    Locate bound = loop;
    bound.indices = run.data<Index>(indices);
    bound.picks = run.data<KeyedRow>(picks);
    const auto refuse = [&](Index position, int part) {
      refuse_index(op, indices.shape(), position, bound.indices[position], loop.extents[part]);
    };
    parallel_ranges(run.context(), loop.origins.count, loop.length, [&](Index begin, Index end) {
      for (Index item = begin; item < end; ++item) bound(item, refuse);
    });
  });
}

Buffer sorted_picks(Planner& plan, Buffer picks) {
  plan.step([picks, spare = plan.temporary(picks)](const Run& run) {
    radix_sort(std::span(run.data<KeyedRow>(picks), picks.shape()[0]), run.data<KeyedRow>(spare));
  });
  return picks;
}

}  // namespace

const PickSteps kCpuPickSteps{add_picks, sorted_picks};

}  // namespace gradine::indexing
