// The gradient of a maximum. Each channel has its own pixel, so vectors do not help: a task owns
// a few planes of dx, and sums them in f64 however many boxes meet at a pixel.
#include <numeric>

#include "core/cache.h"
#include "ops/roi/bins.h"
#include "ops/roi/cpu/plan.h"

namespace gradine::roi {
namespace {

template <class T, class Integer>
class MaxBackward {
 public:
  MaxBackward(Planner& plan, const Pooling& pooling)
      : pooling_(pooling),
        dy_(plan.input(0, dtype_of<T>())),
        rois_(plan.input(1, dtype_of<T>())),
        argmax_(plan.input(2, dtype_of<Integer>())),
        dx_(plan.output(0, dtype_of<T>())),
        order_(plan.temporary(Spec({pooling.boxes}, DType::i64))) {
    const Index plane_cost = pooling.pixels() + pooling.boxes / pooling.images * pooling.bins();
    planes_ = even_part(pooling.channels, kPlanes);
    units_ = pooling.images * ceil_div(pooling.channels, planes_);
    batch_ = even_part(units_, kTaskElements / (plane_cost * planes_));
    sums_ = plan.worker_scratch<double>(planes_ * (pooling.pixels() + 1), ceil_div(units_, batch_));
  }

  void operator()(const Run& run) const {
    const T* const rois = run.data<const T>(rois_);
    check_boxes(rois, pooling_);
    check_positions(run);
    const auto image_of = [&](Index box) { return static_cast<Index>(rois[box * kBoxValues]); };
    const std::span order(run.data<Index>(order_), pooling_.boxes);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](Index box) {
      return std::tuple(image_of(box), rois[box * kBoxValues + 2], box);
    });

    parallel_for(run.context(), ceil_div(units_, batch_), [&](Index task, int worker) {
      const Index per_image = units_ / pooling_.images;
      for (Index unit = task * batch_; unit < std::min(units_, (task + 1) * batch_); ++unit) {
        const Index image = unit / per_image;
        const Index first = unit % per_image * planes_;
        const auto boxes = std::ranges::equal_range(order, image, {}, image_of);
        sum_planes(run, image, {first, std::min(first + planes_, pooling_.channels)},
                   {boxes.begin(), boxes.end()}, run.data(sums_, worker));
      }
    });
  }

 private:
  /// Enough for a box's part of dy to be many cache lines.
  static constexpr Index kPlanes = 8;

  void check_positions(const Run& run) const {
    using Unsigned = std::make_unsigned_t<Integer>;
    const Index size = pooling_.channels * pooling_.bins();
    const auto pixels = static_cast<Unsigned>(pooling_.pixels());
    parallel_ranges(run.context(), pooling_.boxes, size, [&](Index begin, Index end) {
      for (Index box = begin; box < end; ++box) {
        const std::span positions(run.data<const Integer>(argmax_) + box * size, size);
        Unsigned bad = 0;
        for (const Integer position : positions)
          bad |= static_cast<Unsigned>(position) + 1 > pixels;
        if (bad == 0) continue;
        for (const Integer position : positions) check_argmax(position, box, pooling_);
      }
    });
  }

  /// Each plane of `sums` starts with a spare element, which takes the bins that hold -1.
  void sum_planes(const Run& run, Index image, Range channels, std::span<const Index> boxes,
                  double* sums) const {
    const Index bins = pooling_.bins();
    const Index pixels = pooling_.pixels();
    const T* const dy = run.data<const T>(dy_);
    const Integer* const argmax = run.data<const Integer>(argmax_);
    const auto start_of = [&](std::size_t i) {
      return (boxes[std::min(i, boxes.size() - 1)] * pooling_.channels + channels.begin) * bins;
    };
    std::fill_n(sums, channels.size() * (pixels + 1), 0.0);
    for (std::size_t i = 0; i < boxes.size(); ++i) {
      const Index start = start_of(i);
      const Index next = start_of(i + 1);
      // Neighbouring bins often share a pixel, so channels alternate to keep additions apart.
      for (Index bin = 0; bin < bins; ++bin) {
        prefetch(dy + next + bin * channels.size(), channels.size() * sizeof(T));
        prefetch(argmax + next + bin * channels.size(), channels.size() * sizeof(Integer));
        for (Index c = 0; c < channels.size(); ++c) {
          const Index k = start + c * bins + bin;
          sums[c * (pixels + 1) + 1 + argmax[k]] += dy[k];
        }
      }
    }
    T* const dx = run.data<T>(dx_) + (image * pooling_.channels + channels.begin) * pixels;
    for (Index c = 0; c < channels.size(); ++c) {
      std::copy_n(sums + c * (pixels + 1) + 1, pixels, dx + c * pixels);
    }
  }

  Pooling pooling_;
  Buffer dy_;
  Buffer rois_;
  Buffer argmax_;
  Buffer dx_;
  /// The boxes by image and from the top down, so that those which follow each other share cache.
  Buffer order_;
  /// A unit is `planes_` channels of an image, and a task is `batch_` units.
  Index planes_;
  Index units_;
  Index batch_;
  WorkerBuffer<double> sums_;
};

template <class T>
Step max_backward(Planner& plan, const Pooling& pooling) {
  if (plan.input(2).dtype() == DType::i64) return MaxBackward<T, std::int64_t>(plan, pooling);
  return MaxBackward<T, std::int32_t>(plan, pooling);
}

}  // namespace

void plan_max_backward(Planner& plan, const Pooling& pooling) {
  const bool wide = plan.signature().compute_type() == DType::f64;
  plan.step(wide ? max_backward<double>(plan, pooling) : max_backward<float>(plan, pooling));
}

}  // namespace gradine::roi
