#include "gpu/engines/reduction.h"
#include "gpu/engines/stencil.h"
#include "ops/families.h"
#include "ops/pool/gpu/kernels.h"
#include "ops/pool/pooling.h"

namespace gradine::gpu {
namespace {

Stencils stencils_of(const pool::Pooling& pooling, const Spec& x, int bundle) {
  std::array<AxisReaches, kSpatialAxes> axes;
  std::ranges::transform(pooling.axes, axes.begin(), [](const pool::Axis& axis) {
    return AxisReaches{{axis.out, axis.most_inputs(), axis.dilation},
                       {axis.in, axis.most_outputs(), axis.output_step()}};
  });
  return {x, axes, bundle};
}

/// True if a kernel can work out each window of the axis in a few 32-bit operations.
bool slides(const pool::Axis& axis) {
  constexpr Index kMost = INT32_MAX / 8;
  return !axis.adaptive && axis.dilation == 1 && axis.pad_end >= 0 &&
         std::max({axis.in, axis.kernel, axis.stride, axis.pad_begin, axis.pad_end}) <= kMost;
}

Positions positions_in(const Run& run, const Buffer& buffer) {
  return {run.data<void>(buffer), buffer.dtype() == DType::i64};
}

template <class T>
class PoolPlan {
 public:
  static void max(Planner& plan) {
    PoolPlan steps(plan, plan.input(0));
    const Buffer x = steps.input(0);
    const Buffer positions = plan.output(1, position_type(plan.output(1)), steps.stencils_.layout);
    steps.add_maxima(x, steps.output(), positions);
  }

  static void max_backward(Planner& plan) {
    PoolPlan steps(plan, plan.input(0));
    const Buffer x = steps.input(0);
    if (plan.options<MaxPoolOptions>().ties == Ties::all) return steps.add_tied(x);
    const Buffer positions = steps.pooled(dtype_of<Pixel<T>>());
    steps.add_maxima(x, {}, positions);
    steps.add_chosen(positions, steps.input(2));
  }

  static void max_backward_saved(Planner& plan) {
    PoolPlan steps(plan, plan.output(0));
    const Buffer positions = plan.input(0, position_type(plan.input(0)), steps.stencils_.layout);
    steps.add_chosen(positions, steps.input(1));
  }

  static void average(Planner& plan) {
    const Buffer x = plan.input(0);
    if (const auto divisor = pool::Pooling(plan.signature(), x.shape()).global_divisor()) {
      const Dims spatial = part_of(identity_order(x.rank()), 2);
      return gpu::add_reduction<T>(plan, Reduction::sum, x, spatial, plan.output(0), *divisor);
    }
    PoolPlan(plan, x).add_sums(false);
  }

  static void average_backward(Planner& plan) { PoolPlan(plan, plan.output(0)).add_sums(true); }

 private:
  /// Adds the step that traces the windows, unless they slide and have one divisor.
  PoolPlan(Planner& plan, const Spec& x)
      : plan_(plan),
        pooling_(plan.signature(), x.shape()),
        stencils_(stencils_of(pooling_, x, kBundle<T>)) {
    if (std::ranges::all_of(pooling_.axes, slides) && pooling_.common_divisor()) {
      for (int i = 0; const pool::Axis& axis : pooling_.axes) {
        const auto kernel = static_cast<int>(axis.kernel);
        const auto stride = static_cast<int>(axis.stride);
        const auto padding = static_cast<int>(axis.pad_begin);
        stencils_.forward.axes[i].sliding = {stride, -padding, kernel - padding};
        stencils_.backward.axes[i++].sliding = {1, padding - kernel + stride, padding + stride,
                                                stride};
      }
      const pool::Axis& down = pooling_.axes[1];
      if (stencils_.backward.planar && down.kernel % down.stride != 0) {
        stencils_.backward.row_period = down.stride;
      }
      return;
    }
    table_ = array_of<Reach<T>>(plan, stencils_.entries);
    launch(plan, blocks_for(stencils_.entries),
           [axes = pooling_.axes, table = table_](const Run& run) {
             return TraceWindows<T>{axes, run.data<Reach<T>>(table)};
           });
  }

  static DType position_type(const Spec& given) {
    return given.dtype() == DType::i64 ? DType::i64 : dtype_of<Pixel<T>>();
  }

  Buffer input(std::size_t port) { return readable<T>(plan_, plan_.input(port), stencils_.layout); }
  Buffer output() { return writable<T>(plan_, 0, stencils_.layout); }
  Buffer pooled(DType dtype) {
    return plan_.temporary(Spec(pooling_.y_shape, dtype, stencils_.layout));
  }

  void add_maxima(const Buffer& x, const Buffer& y, const Buffer& positions) {
    const Stencil stencil = stencils_.forward;
    launch(plan_, stencil.blocks(), [=, table = table_](const Run& run) {
      return PoolMaxima<T>{stencil, run.data<Reach<T>>(table), reals<T>(run, x), reals<T>(run, y),
                           positions_in(run, positions)};
    });
  }

  void add_chosen(const Buffer& positions, const Buffer& dy) {
    const Stencil stencil = stencils_.backward;
    const Buffer dx = output();
    const Index plane = pooling_.product(&pool::Axis::in);
    const Fault bad_position = fault(plan_, "positions holds {}, expected 0 to {}");
    launch(plan_, stencil.blocks(), [=, table = table_](const Run& run) {
      return SumChosen<T>{
          stencil,           run.data<Reach<T>>(table), positions_in(run, positions),
          reals<T>(run, dy), reals<T>(run, dx),         plane,
          bad_position};
    });
  }

  void add_tied(const Buffer& x) {
    // A y of another type may have been rounded, and then equals no x.
    const bool has_y = plan_.input(1) && plan_.input(1).dtype() == plan_.input(0).dtype();
    const Buffer y = has_y ? input(1) : pooled(x.dtype());
    if (!has_y) add_maxima(x, y, {});
    const Stencil stencil = stencils_.backward;
    const Buffer dy = input(2);
    const Buffer dx = output();
    launch(plan_, stencil.blocks(), [=, table = table_](const Run& run) {
      return SumTied<T>{stencil,          run.data<Reach<T>>(table), reals<T>(run, x),
                        reals<T>(run, y), reals<T>(run, dy),         reals<T>(run, dx)};
    });
  }

  void add_sums(bool backward) {
    const Stencil stencil = backward ? stencils_.backward : stencils_.forward;
    const Buffer from = input(0);
    const Buffer to = output();
    const std::optional<double> common = pooling_.common_divisor();
    const auto divisor = static_cast<T>(common.value_or(pooling_.divisor));
    launch(plan_, stencil.blocks(), [=, table = table_](const Run& run) {
      return PoolSums<T>{stencil,
                         run.data<Reach<T>>(table),
                         reals<T>(run, from),
                         reals<T>(run, to),
                         backward,
                         divisor,
                         !common};
    });
  }

  Planner& plan_;
  pool::Pooling pooling_;
  Stencils stencils_;
  Buffer table_;
};

/// The most terms in one of an operator's sums.
using PoolTerms = Index (*)(const Planner&);

Index no_terms(const Planner&) { return 0; }

/// The sums of global pooling go to the reduction engine.
Index window_terms(const Planner& plan) {
  const pool::Pooling pooling(plan.signature(), plan.input(0).shape());
  return pooling.global_divisor() ? 0 : pooling.product(&pool::Axis::most_inputs);
}

Index gradient_terms(const Planner& plan) {
  return pool::Pooling(plan.signature(), plan.output(0).shape()).product(&pool::Axis::most_outputs);
}

Entry pool_entry(std::string_view op, PoolTerms terms, void (*f32)(Planner&),
                 void (*f64)(Planner&)) {
  const auto build = [=](Planner& plan) {
    (needs_double(plan.signature(), terms(plan)) ? f64 : f32)(plan);
  };
  return {op, {"gather", build}};
}

}  // namespace

std::vector<Entry> pool_entries() {
  using F32 = PoolPlan<float>;
  using F64 = PoolPlan<double>;
  return {pool_entry("max_pool", no_terms, F32::max, F64::max),
          pool_entry("max_pool_backward", gradient_terms, F32::max_backward, F64::max_backward),
          pool_entry("max_pool_backward_saved", gradient_terms, F32::max_backward_saved,
                     F64::max_backward_saved),
          pool_entry("avg_pool", window_terms, F32::average, F64::average),
          pool_entry("avg_pool_backward", gradient_terms, F32::average_backward,
                     F64::average_backward)};
}

}  // namespace gradine::gpu
