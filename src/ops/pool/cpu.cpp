// Cuts pooling into strips for the kernels, and hands the strips to threads.
#include "ops/pool/cpu.h"

#include <limits>

#include "core/geometry.h"
#include "ops/broadcast.h"
#include "ops/pool/pooling.h"
#include "ops/reduction.h"

namespace gradine::pool {
namespace {

/// One f32 accumulator errs by about 1e-6 over this many terms. Longer sums are made in f64.
constexpr Index kMostF32Terms = 4096;
/// The targets of a strip, whose spans lie on the stack.
constexpr Index kMostStripWidth = 256;
/// Fewer channels than this would leave vectors half empty.
constexpr Index kFewChannels = 8;

/// A layout that the kernels take: dense [planes, spatial, channels].
struct Packing {
  explicit Packing(const Spec& x)
      : layout(Layout::channels_last(x.rank())), planes(x.shape()[0]), channels(x.shape()[1]) {
    const Layout::Block block{1, static_cast<int>(axis_map(x, 1).block)};
    if (block.size >= kFewChannels && channels % block.size == 0) {
      layout = Layout::ordered(identity_order(x.rank()), {&block, 1});
      planes *= channels / block.size;
      channels = block.size;
    } else if (channels < kFewChannels) {
      layout = Layout::ordered(joined(part_of(identity_order(x.rank()), 2), {0, 1}));
      channels *= planes;
      planes = 1;
    }
  }

  Layout layout;
  Index planes;
  Index channels;
};

enum class Gather : std::uint8_t {
  inputs,   ///< Each output, from its window.
  outputs,  ///< Each input, from the outputs whose windows hold it.
  itself,   ///< Each output alone, with its window's divisor.
};

/// Visits every target of one pass, a strip at a time.
class Walk {
 public:
  Walk(const Pooling& pooling, const Packing& packing, Gather gather)
      : pooling_(pooling), gather_(gather), channels_(packing.channels) {
    cost_ = channels_;
    for (const Axis& axis : pooling.axes) {
      sources_.push_back(gather == Gather::inputs ? axis.in : axis.out);
      targets_.push_back(gather == Gather::outputs ? axis.in : axis.out);
      steps_.push_back(gather == Gather::inputs ? axis.dilation : axis.output_step());
      const Index most = gather == Gather::inputs ? axis.most_inputs() : axis.most_outputs();
      if (gather != Gather::itself) cost_ *= std::max<Index>(most, 1);
    }
    width_ = even_part(targets_[2], std::min(kTaskElements / cost_, kMostStripWidth));
    // Columns of strips are outermost, so that the rows of a task share their spans of width.
    strips_ = {ceil_div(targets_[2], width_), packing.planes, targets_[0], targets_[1]};
  }

  template <class Visit>
  void operator()(const Run& run, const Visit& visit) const {
    parallel_ranges(run.context(), strips_.product(), cost_ * width_, [&](Index begin, Index end) {
      std::array<Span, kMostStripWidth> widths;
      Dims at = unravel(begin, strips_);
      for (Index i = begin, column = -1; i < end; ++i, advance(at, strips_)) {
        const Index count = std::min(width_, targets_[2] - at[0] * width_);
        for (Index w = 0; column != at[0] && w < count; ++w)
          widths[w] = span(2, at[0] * width_ + w);
        column = at[0];
        visit(strip(at, std::span(widths).first(count)));
      }
    });
  }

 private:
  Span span(int axis, Index target) const {
    if (gather_ == Gather::outputs) return pooling_.axes[axis].outputs_of(target);
    const Span window = pooling_.axes[axis].inputs_of(target);
    return gather_ == Gather::inputs ? window : Span{target, 1, window.divisor};
  }

  Strip strip(const Dims& at, std::span<const Span> widths) const {
    const Index row = sources_[2];
    const Index layer = sources_[1] * row;
    const Span depth = span(0, at[2]);
    const Span height = span(1, at[3]);
    return {.channels = channels_,
            .source_plane = at[1] * sources_[0] * layer * channels_,
            .target_plane = at[1] * targets_[0] * targets_[1] * targets_[2] * channels_,
            .first_target = (at[2] * targets_[1] + at[3]) * targets_[2] + at[0] * width_,
            .depth = {depth.first * layer, depth.count, depth.divisor * pooling_.divisor},
            .height = {height.first * row, height.count, height.divisor},
            .widths = widths,
            .steps = {steps_[0] * layer, steps_[1] * row, steps_[2]}};
  }

  Pooling pooling_;
  Gather gather_;
  Index channels_;
  Dims sources_;
  Dims targets_;
  Dims steps_;
  /// The elements that one target reads.
  Index cost_;
  Index width_;
  Shape strips_;
};

/// Plans passes in arithmetic of type `T`.
template <class T>
class Passes {
 public:
  Passes(Planner& plan, const Pooling& pooling, const Spec& x)
      : plan_(plan), pooling_(pooling), packing_(x), kernels_(Kernels<T>::get(plan.isa())) {}

  void max() {
    const Buffer x = input(0);
    add_max(x, output(0), plan_.output(1, dtype_of<P>(), packing_.layout));
  }

  void max_backward() {
    const Buffer x = input(0);
    if (plan_.options<MaxPoolOptions>().ties == Ties::first) {
      const Buffer positions = pooled(dtype_of<P>());
      add_max(x, pooled(dtype_of<T>()), positions);
      return add_sum_chosen(positions, input(2));
    }
    // A y of another type may have been rounded, and then equals no x.
    const bool has_y = plan_.input(1) && plan_.input(1).dtype() == plan_.input(0).dtype();
    const Buffer y = has_y ? input(1) : pooled(dtype_of<T>());
    if (!has_y) add_max(x, y, {});
    add(pooling_, Gather::outputs, kernels_.sum_tied, x, y, input(2), output(0));
  }

  void max_backward_saved() {
    const Buffer positions = plan_.input(0, dtype_of<P>(), packing_.layout);
    add_position_check(positions);
    add_sum_chosen(positions, input(1));
  }

  void average() {
    if (const std::optional<double> divisor = pooling_.global_divisor()) {
      const Buffer x = plan_.input(0);
      const Dims spatial = part_of(identity_order(x.rank()), 2);
      return add_reduction<T>(plan_, Reduction::sum, x, spatial, plan_.output(0), *divisor);
    }
    add(pooling_, Gather::inputs, kernels_.average, input(0), output(0));
  }

  void average_backward() {
    if (const std::optional<double> divisor = pooling_.global_divisor()) {
      const Buffer shares = pooled(dtype_of<T>());
      add_reduction<T>(plan_, Reduction::sum, plan_.input(0), {}, shares, *divisor);
      return plan_.copy(broadcast(plan_, shares, plan_.output(0).shape()), plan_.output(0));
    }
    Buffer dy = input(0);
    Pooling sums = pooling_;
    const std::optional<double> divisor = pooling_.common_divisor();
    sums.divisor = divisor.value_or(1);
    if (!divisor) {
      const Buffer shares = pooled(dtype_of<T>());
      add(pooling_, Gather::itself, kernels_.average, dy, shares);
      dy = shares;
    }
    add(sums, Gather::outputs, kernels_.average, dy, output(0));
  }

 private:
  using P = Position<T>;

  Buffer input(std::size_t port) { return plan_.input(port, dtype_of<T>(), packing_.layout); }
  Buffer output(std::size_t port) { return plan_.output(port, dtype_of<T>(), packing_.layout); }
  Buffer pooled(DType dtype) {
    return plan_.temporary(Spec(pooling_.y_shape, dtype, packing_.layout));
  }

  /// Adds the step that gives `kernel` every strip, with the memory of the buffers.
  template <class... Elements, class... Buffers>
  void add(const Pooling& pooling, Gather gather, void (*kernel)(const Strip&, Elements*...),
           const Buffers&... buffers) {
    if (gather != Gather::outputs && pooling.y_shape.product() == 0) return;
    plan_.step([walk = Walk(pooling, packing_, gather), kernel, buffers...](const Run& run) {
      walk(run, std::bind(kernel, std::placeholders::_1, run.data<Elements>(buffers)...));
    });
  }

  void add_max(const Buffer& x, const Buffer& y, const Buffer& positions) {
    add(pooling_, Gather::inputs, kernels_.max, x, y, positions);
  }

  void add_sum_chosen(const Buffer& positions, const Buffer& dy) {
    add(pooling_, Gather::outputs, kernels_.sum_chosen, positions, dy, output(0));
  }

  void add_position_check(const Buffer& positions) {
    const auto last = static_cast<P>(pooling_.product(&Axis::in) - 1);
    plan_.step([positions, last, within = kernels_.within](const Run& run) {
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
  Packing packing_;
  const Kernels<T>& kernels_;
};

/// Calls `build` with the passes in f32, or in f64 if the tensors or `needs_f64` ask for that.
template <class Build>
void plan_passes(Planner& plan, const Spec& x, bool (*needs_f64)(const Pooling&),
                 const Build& build) {
  const Pooling pooling(plan.signature(), x.shape());
  if (plan.signature().compute_type() == DType::f64 || needs_f64(pooling)) {
    build(Passes<double>(plan, pooling, x));
  } else {
    build(Passes<float>(plan, pooling, x));
  }
}

bool has_wide_positions(const Pooling& pooling) {
  return pooling.product(&Axis::in) > std::numeric_limits<std::int32_t>::max();
}

/// Those of global pooling go to the reduction engine, which adds them in a tree.
bool has_long_windows(const Pooling& pooling) {
  return pooling.product(&Axis::most_inputs) > kMostF32Terms && !pooling.global_divisor();
}

bool has_long_gradients(const Pooling& pooling) {
  return pooling.product(&Axis::most_outputs) > kMostF32Terms || has_wide_positions(pooling);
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
