#include "ops/cuda/registry.h"
#include "ops/cuda/stencil.h"
#include "ops/resize/cuda/kernels.h"

namespace gradine::gpu {
namespace {

template <class T, bool kBackward>
void plan_resampling(Planner& plan) {
  const Buffer x = kBackward ? plan.output(0) : plan.input(0);
  const Buffer y = kBackward ? plan.input(0) : plan.output(0);
  const auto& options = plan.options<ResizeOptions>();
  const bool linear = options.mode == Interpolation::linear;
  std::array<Ruler, 3> rulers;
  std::array<AxisReaches, 3> axes;
  for (int i = 0, axis = x.rank() - 3; i < 3; ++i, ++axis) {
    if (axis >= 2) rulers[i] = ruler_of(options, x.shape(), y.shape(), axis);
    const Ruler& ruler = rulers[i];
    const Index inputs = std::min<Index>(linear ? 2 : 1, ruler.in);
    axes[i] = {{ruler.out, inputs}, {ruler.in, ceil_div(inputs * ruler.out, ruler.in)}};
  }
  const Stencils stencils(x, axes);
  const Buffer table = array_of<Reach<T>>(plan, stencils.entries);
  launch(plan, blocks_for(stencils.entries),
         [=](const Run& run) { return TraceRulers<T>{rulers, run.data<Reach<T>>(table)}; });

  const Stencil stencil = kBackward ? stencils.backward : stencils.forward;
  const Buffer from = readable<T>(plan, plan.input(0), stencils.layout);
  const Buffer to = writable<T>(plan, 0, stencils.layout);
  launch(plan, stencil.blocks(), [=](const Run& run) {
    return Resample<T>{
        stencil,  run.data<Reach<T>>(table), reals<T>(run, from), reals<T>(run, to), linear,
        kBackward};
  });
}

template <bool kBackward>
Implementation resampling() {
  return {"gather",
          by_type_and_plane(plan_resampling<float, kBackward>, plan_resampling<double, kBackward>)};
}

}  // namespace

std::vector<Entry> resize_entries() {
  return {{"resize", resampling<false>()}, {"resize_backward", resampling<true>()}};
}

}  // namespace gradine::gpu
