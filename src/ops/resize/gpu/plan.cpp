#include "gpu/engines/stencil.h"
#include "ops/families.h"
#include "ops/resize/gpu/kernels.h"

namespace gradine::gpu {
namespace {

struct Resampling {
  Resampling(const Planner& plan, bool is_backward)
      : backward(is_backward), x(backward ? plan.output(0) : plan.input(0)) {
    const Shape y = (backward ? plan.input(0) : plan.output(0)).shape();
    const auto& options = plan.options<ResizeOptions>();
    linear = options.mode == Interpolation::linear;
    for (int i = 0, axis = x.rank() - 3; i < 3; ++i, ++axis) {
      if (axis >= 2) rulers[i] = ruler_of(options, x.shape(), y, axis);
      const Ruler& ruler = rulers[i];
      const Index inputs = std::min<Index>(linear ? 2 : 1, ruler.in);
      axes[i] = {{ruler.out, inputs}, {ruler.in, ceil_div(inputs * ruler.out, ruler.in)}};
      terms *= (backward ? axes[i].inputs : axes[i].outputs).most;
    }
  }

  template <class T>
  void add_steps(Planner& plan) const {
    const Stencils stencils(x, axes, kBundle<T>);
    const Buffer table = array_of<Reach<T>>(plan, stencils.entries);
    launch(plan, blocks_for(stencils.entries), [=, *this](const Run& run) {
      return TraceRulers<T>{rulers, run.data<Reach<T>>(table)};
    });

    const Stencil stencil = backward ? stencils.backward : stencils.forward;
    const Buffer from = readable<T>(plan, plan.input(0), stencils.layout);
    const Buffer to = writable<T>(plan, 0, stencils.layout);
    launch(plan, stencil.blocks(), [=, *this](const Run& run) {
      return Resample<T>{
          stencil, run.data<Reach<T>>(table), reals<T>(run, from), reals<T>(run, to), linear,
          backward};
    });
  }

  bool backward;
  Spec x;
  bool linear;
  std::array<Ruler, 3> rulers;
  std::array<AxisReaches, 3> axes;
  /// About the most in one sum.
  Index terms = 1;
};

template <bool kBackward>
void plan_resampling(Planner& plan) {
  const Resampling resampling(plan, kBackward);
  if (needs_double(plan.signature(), resampling.terms)) return resampling.add_steps<double>(plan);
  resampling.add_steps<float>(plan);
}

}  // namespace

std::vector<Entry> resize_entries() {
  return {{"resize", {"gather", plan_resampling<false>}},
          {"resize_backward", {"gather", plan_resampling<true>}}};
}

}  // namespace gradine::gpu
