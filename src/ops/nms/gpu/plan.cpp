#include <gradine/ops/nms.h>

#include "gpu/engines/sort.h"
#include "ops/families.h"
#include "ops/nms/gpu/kernels.h"
#include "ops/nms/rules.h"

namespace gradine::gpu {
namespace {

/// Adds the steps that check the boxes and sort them by score, and returns them.
template <class T>
Buffer ranked_boxes(Planner& plan, const Buffer& keep) {
  const Index count = keep.count();
  const Buffer boxes = plan.input(0, dtype_of<T>());
  const Buffer scores = plan.input(1, dtype_of<T>());
  const Buffer classes = plan.signature().inputs.size() > 2 ? plan.input(2, DType::i64) : Buffer();
  const Buffer keyed = array_of<KeyedRow>(plan, count);
  const Fault bad_box = fault(plan, kBadNmsBox);
  launch(plan, blocks_for(count), [=](const Run& run) {
    return KeyScores<T>{count,
                        run.data<T>(boxes),
                        run.data<T>(scores),
                        run.data<KeyedRow>(keyed),
                        run.data<Index>(keep),
                        bad_box};
  });
  const Buffer order = sorted(plan, keyed);
  Buffer ranked = array_of<RankedBox<T>>(plan, count);
  launch(plan, blocks_for(count), [=](const Run& run) {
    return RankBoxes<T>{count, run.data<KeyedRow>(order), run.data<T>(boxes),
                        run.data<Index>(classes), run.data<RankedBox<T>>(ranked)};
  });
  return ranked;
}

template <class T>
void plan_waves(Planner& plan) {
  const Buffer keep = plan.output(0, DType::i64);
  const Buffer total = plan.output(1, DType::i64);
  const Index count = keep.count();
  if (count == 0) return plan.fill(0, total);
  const Buffer ranked = ranked_boxes<T>(plan, keep);
  const Buffer kept = plan.temporary(ranked);
  const Buffer overlaps = array_of<std::uint32_t>(plan, Index{kWaveBoxes} * kLanes);
  const T threshold = rounded_down<T>(plan.options<NmsOptions>().iou_threshold);

  Buffer earlier;
  for (Index first = 0; first < count; first += kWaveBoxes) {
    const auto size = static_cast<int>(std::min<Index>(count - first, kWaveBoxes));
    const Buffer so_far = first + size == count ? total : plan.temporary(total);
    const auto wave = [=](const Run& run) {
      return Wave<T>{run.data<RankedBox<T>>(ranked) + first, size, run.data<RankedBox<T>>(kept),
                     run.data<Index>(earlier), run.data<std::uint32_t>(overlaps)};
    };
    launch(plan, blocks_for_warps(size),
           [=](const Run& run) { return CompareWave<T>{wave(run), threshold}; });
    launch(plan, 1, [=](const Run& run) {
      return SettleWave<T>{wave(run), run.data<Index>(keep), run.data<Index>(so_far)};
    });
    earlier = so_far;
  }
}

}  // namespace

std::vector<Entry> nms_entries() {
  const Implementation waves{"waves", by_type(plan_waves<float>, plan_waves<double>)};
  return {{"nms", waves}, {"batched_nms", waves}};
}

}  // namespace gradine::gpu
