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
    weighs = options.mode == Interpolation::linear || options.mode == Interpolation::cubic;
    for (int i = 0, axis = x.rank() - 3; i < 3; ++i, ++axis) {
      if (axis >= 2) rulers[i] = ruler_of(options, x.shape(), y, axis);
      const Ruler& ruler = rulers[i];
      const Index inputs = ruler.most_inputs();
      axes[i] = {{ruler.out, inputs}, {ruler.in, ceil_div(inputs * ruler.out, ruler.in)}};
      terms *= (backward ? axes[i].inputs : axes[i].outputs).most;
    }
  }

  template <class T>
  void add_steps(Planner& plan) const {
    const Stencils stencils(x, axes, kBundle<T>);
    const Buffer table = array_of<Reach<T>>(plan, stencils.entries);
    std::array<Buffer, 3> rows;
    for (int i = 0; i < 3; ++i) {
      rows[i] = plan.temporary(Spec({rulers[i].out, axes[i].outputs.most}, dtype_of<T>()));
    }
    const auto weights = [rows](const Run& run) {
      const auto of = [&](int i) {
        return AxisWeights<T>{run.data<T>(rows[i]), rows[i].shape()[1]};
      };
      return std::array{of(0), of(1), of(2)};
    };
    launch(plan, blocks_for(stencils.entries), [=, *this](const Run& run) {
      return TraceRulers<T>{rulers, run.data<Reach<T>>(table), weights(run)};
    });

    const Stencil stencil = backward ? stencils.backward : stencils.forward;
    const Buffer from = readable<T>(plan, plan.input(0), stencils.layout);
    const Buffer to = writable<T>(plan, 0, stencils.layout);
    launch(plan, stencil.blocks(), [=, *this](const Run& run) {
      return Resample<T>{stencil,           run.data<Reach<T>>(table),
                         weights(run),      reals<T>(run, from),
                         reals<T>(run, to), weighs,
                         backward};
    });
  }

  bool backward;
  Spec x;
  bool weighs;
  std::array<Ruler, 3> rulers;
  std::array<AxisReaches, 3> axes;
  /// About the most in one sum.
  Index terms = 1;
};

template <bool kBackward>
void plan_resampling(Planner& plan) {
  if (plan.input(0).count() == 0) return plan.fill(0, plan.output(0));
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
