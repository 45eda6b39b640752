#include "ops/pool/cpu/plan.h"

#include <limits>

#include "ops/pool/cpu/planar.h"
#include "runtime/broadcast.h"
#include "runtime/reduction.h"

namespace gradine::pool {
namespace {

enum class Gather : std::uint8_t {
  inputs,   ///< Each output, from its window.
  outputs,  ///< Each input, from the outputs whose windows hold it.
  itself,   ///< Each output alone, with its window's divisor.
};

StripAxis strip_axis(const Axis& axis, Gather gather, double divisor) {
  const auto span = [=](Index target) {
    Span sources = gather == Gather::outputs ? axis.outputs_of(target) : axis.inputs_of(target);
    sources.divisor *= divisor;
    return gather == Gather::itself ? Span{target, 1, sources.divisor} : sources;
  };
  if (gather == Gather::itself) return {axis.out, axis.out, span};
  if (gather == Gather::inputs) return {axis.in, axis.out, span, axis.most_inputs(), axis.dilation};
  return {axis.out, axis.in, span, axis.most_outputs(), axis.output_step()};
}

StripAxes strip_axes(const Pooling& pooling, Gather gather) {
  return {strip_axis(pooling.axes[0], gather, pooling.divisor),
          strip_axis(pooling.axes[1], gather, 1), strip_axis(pooling.axes[2], gather, 1)};
}

/// The same windows, with one divisor for all.
Pooling with_divisor(Pooling pooling, double divisor) {
  pooling.divisor = divisor;
  for (Axis& axis : pooling.axes) axis.counts = Axis::Counts::nothing;
  return pooling;
}

/// The `shared_dtype` of the first output and of all inputs but positions.
DType data_dtype(const Planner& plan) {
  DType dtype = shared_dtype(plan.output(0));
  for (std::size_t i = 0; i < plan.signature().inputs.size(); ++i) {
    const Buffer input = plan.input(i);
    if (input && is_floating(input.dtype()) && input.dtype() != dtype) dtype = DType::f32;
  }
  return dtype;
}

/// Plans passes in arithmetic of type `T`.
template <class T>
class Passes {
 public:
  Passes(Planner& plan, const Pooling& pooling, const Spec& x)
      : plan_(plan),
        pooling_(pooling),
        pixels_(x),
        planar_(std::is_same_v<T, float> && slides_along_rows(pooling, x)),
        dtype_(data_dtype(plan)) {}

  void max() {
    const Buffer x = input(0);
    add_max(x, output(0), plan_.output(1, dtype_of<P>(), layout()));
  }

  void max_backward() {
    const bool first = plan_.options<MaxPoolOptions>().ties == Ties::first;
    planar_ = planar_ && first;
    if (!first) dtype_ = dtype_of<T>();
    const Buffer x = input(0);
    if (first) {
      const Buffer positions = pooled(dtype_of<P>());
      add_max(x, pooled(storage()), positions);
      return add_sum_chosen(positions, input(2));
    }
    // A y of another type may have been rounded, and then equals no x.
    const bool has_y = plan_.input(1) && plan_.input(1).dtype() == plan_.input(0).dtype();
    const Buffer y = has_y ? input(1) : pooled(storage());
    if (!has_y) add_max(x, y, {});
    add(pooling_, Gather::outputs, kernels().sum_tied, x, y, input(2), output(0));
  }

  void max_backward_saved() {
    const Buffer dx = plan_.output(0);
    // A scatter within each plane costs less than transposing, whatever the windows.
    planar_ = dx == Spec(dx.shape(), dx.dtype());
    const Buffer positions = plan_.input(0, dtype_of<P>(), layout());
    add_position_check(positions);
    add_sum_chosen(positions, input(1));
  }

  void average() {
    if (const std::optional<double> divisor = pooling_.global_divisor()) {
      const Buffer x = plan_.input(0);
      const Dims spatial = part_of(identity_order(x.rank()), 2);
      return add_reduction<T>(plan_, Reduction::sum, x, spatial, plan_.output(0), *divisor);
    }
    const Buffer x = input(0);
    add_average(pooling_, Gather::inputs, x, output(0));
  }

  void average_backward() {
    if (const std::optional<double> divisor = pooling_.global_divisor()) {
      const Buffer shares = pooled(Kernels<T>::get(plan_.isa(), dtype_).storage);
      add_reduction<T>(plan_, Reduction::sum, plan_.input(0), {}, shares, *divisor);
      return plan_.copy(broadcast(plan_, shares, plan_.output(0).shape()), plan_.output(0));
    }
    Buffer dy = input(0);
    const std::optional<double> divisor = pooling_.common_divisor();
    if (planar_ && divisor && tiles_in_pairs(pooling_)) {
      return add_enlargement(plan_, pooling_, *divisor, dy, output(0));
    }
    if (!divisor) {
      const Buffer shares = pooled(storage());
      add_average(pooling_, Gather::itself, dy, shares);
      dy = shares;
    }
    add_average(with_divisor(pooling_, divisor.value_or(1)), Gather::outputs, dy, output(0));
  }

 private:
  using P = Position<T>;

  Layout layout() const { return planar_ ? Layout() : pixels_.layout; }
  /// The planar microkernels take f32 only.
  const Kernels<T>& kernels() const {
    return Kernels<T>::get(plan_.isa(), planar_ ? dtype_of<T>() : dtype_);
  }
  DType storage() const { return kernels().storage; }
  Buffer input(std::size_t port) { return plan_.input(port, storage(), layout()); }
  Buffer output(std::size_t port) { return plan_.output(port, storage(), layout()); }
  Buffer pooled(DType dtype) { return plan_.temporary(Spec(pooling_.y_shape, dtype, layout())); }

  template <class Kernel, class... Buffers>
  void add(const Pooling& pooling, Gather gather, Kernel kernel, const Buffers&... buffers) {
    add_strips(plan_, pixels_, strip_axes(pooling, gather), kernel, buffers...);
  }

  void add_average(const Pooling& pooling, Gather gather, const Buffer& from, const Buffer& to) {
    if (!planar_) return add(pooling, gather, kernels().average, from, to);
    const Axis& width = pooling.axes.back();
    const Slide slide = gather == Gather::itself
                            ? Slide{.sources = width.out, .targets = width.out, .taps = {0, 1}}
                            : slide_of(width, gather == Gather::outputs);
    const std::optional<double> divisor = pooling.common_divisor();
    const StripAxes axes = strip_axes(divisor ? with_divisor(pooling, *divisor) : pooling, gather);
    add_planar_average(plan_, axes, slide, !divisor, from, to);
  }

  void add_max(const Buffer& x, const Buffer& y, const Buffer& positions) {
    if (!planar_) return add(pooling_, Gather::inputs, kernels().max, x, y, positions);
    add_planar_max(plan_, strip_axes(pooling_, Gather::inputs),
                   slide_of(pooling_.axes.back(), false), x, y, positions);
  }

  void add_sum_chosen(const Buffer& positions, const Buffer& dy) {
    if (planar_) return add_scatter<T>(plan_, positions, dy, output(0));
    add(pooling_, Gather::outputs, kernels().sum_chosen, positions, dy, output(0));
  }

  void add_position_check(const Buffer& positions) {
    const auto last = static_cast<P>(pooling_.product(&Axis::in) - 1);
    plan_.step([positions, last, within = kernels().within](const Run& run) {
      const P* const all = run.data<P>(positions);
      parallel_ranges(run.context(), positions.count(), 1, [&](Index begin, Index end) {
        if (within(all + begin, end - begin, last)) return;
        fail("positions holds {}, expected 0 to {}",
             *std::find_if(all, all + end, [&](P p) { return p < 0 || p > last; }), last);
      });
    });
  }

  Planner& plan_;
  const Pooling& pooling_;
  PixelLayout pixels_;
  /// Whether the tensors are taken row-major, and not in the layout of strips.
  bool planar_;
  DType dtype_;
};

/// Calls `build` with the passes in f32, or in f64 if the tensors or `needs_f64` ask for that.
template <class Build>
void plan_passes(Planner& plan, const Spec& x, bool (*needs_f64)(const Pooling&),
                 const Build& build) {
  const Pooling pooling(plan.signature(), x.shape());
  // With nothing to gather from, the kernels would step through a null pointer.
  if (x.count() == 0 || pooling.y_shape.product() == 0) return plan.fill(0, plan.output(0));
  if (plan.signature().compute_type() == DType::f64 || needs_f64(pooling)) {
    build(Passes<double>(plan, pooling, x));
  } else {
    build(Passes<float>(plan, pooling, x));
  }
}

bool has_wide_positions(const Pooling& pooling) {
  return pooling.product(&Axis::in) > std::numeric_limits<std::int32_t>::max();
}

/// The windows of global pooling go to the reduction engine, which adds them in a tree.
bool has_long_windows(const Pooling& pooling) {
  return pooling.product(&Axis::most_inputs) > kMostF32Sources && !pooling.global_divisor();
}

bool has_long_gradients(const Pooling& pooling) {
  return pooling.product(&Axis::most_outputs) > kMostF32Sources || has_wide_positions(pooling);
}

}  // namespace

void plan_max(Planner& plan) {
  plan_passes(plan, plan.input(0), has_wide_positions, [](auto passes) { passes.max(); });
}

void plan_max_backward(Planner& plan) {
  plan_passes(plan, plan.input(0), has_long_gradients, [](auto passes) { passes.max_backward(); });
}

void plan_max_backward_saved(Planner& plan) {
  plan_passes(plan, plan.output(0), has_long_gradients,
              [](auto passes) { passes.max_backward_saved(); });
}

void plan_average(Planner& plan) {
  plan_passes(plan, plan.input(0), has_long_windows, [](auto passes) { passes.average(); });
}

void plan_average_backward(Planner& plan) {
  plan_passes(plan, plan.output(0), has_long_gradients,
              [](auto passes) { passes.average_backward(); });
}

}  // namespace gradine::pool
