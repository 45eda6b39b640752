// The gradients. A task owns its pixels of dx and visits their boxes in a fixed order.
#include "ops/roi/cpu/plan.h"
#include "ops/roi/cpu/slabs.h"

namespace gradine::roi {
namespace {

/// The taps that lie in `band`.
template <class T>
std::span<const Tap<T>> within(std::span<const Tap<T>> taps, Range band) {
  while (!taps.empty() && taps.front().pixel < band.begin) taps = taps.subspan(1);
  while (!taps.empty() && taps.back().pixel >= band.end) taps = taps.first(taps.size() - 1);
  return taps;
}

/// Of the methods that are linear in x.
template <class T>
class Backward {
 public:
  Backward(Planner& plan, const Pooling& pooling, bool offsets_gradient)
      : pooling_(pooling),
        slabs_(pooling, plan.isa()),
        footprints_(plan, pooling, slabs_.tasks().most()),
        dy_(Panel::input(plan, "dy", dtype_of<T>(), slabs_.pooled_layout())),
        count_(Panel::input(plan, "count", dtype_of<T>(), slabs_.pooled_layout())),
        dx_(Panel::output(plan, "dx", dtype_of<T>())),
        gradients_(slabs_.pooled_scratch(plan)),
        counts_(slabs_.pooled_scratch(plan)),
        slab_(slabs_.image_scratch(plan, offsets_gradient)),
        dslab_(slabs_.image_scratch(plan, static_cast<bool>(dx_))),
        sums_(plan, slabs_.tasks(), dx_ ? pooling.pixels() : 0, slabs_.width()) {
    if (!offsets_gradient) return;
    x_ = Panel::input(plan, "x", dtype_of<T>());
    rois_ = row_major_input(plan, "rois", dtype_of<T>());
    slopes_ = plan.temporary(Spec(
        {pooling.boxes, pooling.classes, slabs_.per_class(), pooling.bins(), 2}, dtype_of<T>()));
    doffsets_ = plan.output(1, DType::f64);
  }

  void operator()(const Run& run) const {
    slabs_.for_tasks(run, [&](const Task& task, int worker) { run_task(run, task, worker); });
    if (!doffsets_) return;
    const Index cost = slopes_.count() / std::max<Index>(pooling_.boxes, 1);
    parallel_ranges(run.context(), pooling_.boxes, cost, [&](Index begin, Index end) {
      for (Index box = begin; box < end; ++box) sum_slopes(run, box);
    });
  }

 private:
  void run_task(const Run& run, const Task& task, int worker) const {
    const Range rows =
        dx_ ? Range{task.band.begin, std::min(task.band.end, pooling_.down.size)} : Range();
    const Range pixels{rows.begin * pooling_.across.size, rows.end * pooling_.across.size};
    const std::span<const Box> boxes = footprints_.boxes_of(run, task.image);
    T* const dslab = run.data(dslab_, worker);
    sums_.sum(run, worker, dslab, pixels, [&](const Sums<T>& sums) {
      Index filled = 0;
      for (std::size_t i = 0; i < boxes.size(); ++i) {
        add_box(run, task, boxes[i], after(boxes, i), sums, worker, filled);
      }
    });
    dx_.write(run, slabs_.image_patch(task, rows), dslab + rows.begin * slabs_.row_size(),
              slabs_.width());
  }

  /// Adds a box to the sums, and sets its slopes.
  void add_box(const Run& run, const Task& task, const Box& box, const Box& next,
               const Sums<T>& sums, int worker, Index& filled) const {
    const bool scatters = dx_ && box.top < task.band.end && box.bottom > task.band.begin;
    const bool slopes = doffsets_ && task.owns(box);
    if ((!scatters && !slopes) || task.pooled(box).positions() == 0) return;
    const T* gradient = read_gradients(run, task.pooled(box), worker);
    footprints_.prefetch(run, task.bins(next));
    Lookahead dy_ahead = dy_.lookahead(run, task.pooled(next));
    Lookahead count_ahead = count_.lookahead(run, task.pooled(next));
    T* const slab = run.data(slab_, worker);
    if (slopes) slabs_.fill(run, *x_, task, box, slab, filled);

    const auto& microkernels = slabs_.microkernels();
    T* const box_slopes = slopes ? slopes_of(run, box.index, task.label, task.slab) : nullptr;
    const auto add_bin = [&](Footprint<T> footprint, Index bin, T) {
      if (count_) footprint.scale = 1;
      if (slopes)
        microkernels.slopes(slab, pooling_.across.size, footprint, gradient, box_slopes + 2 * bin);
      if (scatters) {
        footprint.rows = within(footprint.rows, task.band);
        microkernels.scatter(gradient, footprint, sums, pooling_.across.size);
      }
      gradient += slabs_.width();
      dy_ahead.next();
      count_ahead.next();
    };
    footprints_.for_bins(run, worker, task.bins(box), add_bin);
  }

  /// A patch of dy, over the count if the caller gave one.
  const T* read_gradients(const Run& run, const Patch& patch, int worker) const {
    T* const gradients = run.data(gradients_, worker);
    T* const counts = run.data(counts_, worker);
    const auto divide = slabs_.kernels().divide;
    const auto* const dense_count =
        static_cast<const T*>(count_ ? count_.dense(run, patch) : nullptr);
    const auto* const dense_dy =
        static_cast<const T*>(dense_count ? dy_.dense(run, patch) : nullptr);
    if (dense_dy != nullptr) {  // Dividing first leaves one transposition.
      divide(dense_dy, dense_count, counts, patch.positions() * patch.channels.count);
      dy_.read_dense(counts, patch, gradients, slabs_.width());
      return gradients;
    }
    dy_.read(run, patch, gradients, slabs_.width());
    if (count_) {
      count_.read(run, patch, counts, slabs_.width());
      divide(gradients, counts, gradients, patch.positions() * slabs_.width());
    }
    return gradients;
  }

  T* slopes_of(const Run& run, Index box, Index label, Index slab) const {
    const Dims& strides = slopes_.strides();
    return run.data<T>(slopes_) + box * strides[0] + label * strides[1] + slab * strides[2];
  }

  /// Sums a box's slopes over the slabs of each class and the bins of each part.
  void sum_slopes(const Run& run, Index box) const {
    const T* const row = run.data<const T>(rois_) + box * kBoxValues;
    const double scale = static_cast<T>(pooling_.offset_scale);
    const double across = scale * side_of(pooling_, row[1], row[3]).length;
    const double down = scale * side_of(pooling_, row[2], row[4]).length;
    const Index parts = pooling_.parts();
    for (Index label = 0; label < pooling_.classes; ++label) {
      double* const sums =
          run.data<double>(doffsets_) + (box * pooling_.classes + label) * 2 * parts;
      std::fill_n(sums, 2 * parts, 0.0);
      for (Index slab = 0; slab < slabs_.per_class(); ++slab) {
        const T* slopes = slopes_of(run, box, label, slab);
        for (Index i = 0; i < pooling_.down.bins; ++i) {
          for (Index j = 0; j < pooling_.across.bins; ++j, slopes += 2) {
            const Index part = footprints_.part(i, j);
            sums[part] += across * slopes[0];
            sums[parts + part] += down * slopes[1];
          }
        }
      }
    }
  }

  Pooling pooling_;
  Slabs<T> slabs_;
  Footprints<T> footprints_;
  Panel dy_;
  Panel count_;
  Panel dx_;
  WorkerBuffer<T> gradients_;
  WorkerBuffer<T> counts_;
  /// Of x and of dx.
  WorkerBuffer<T> slab_;
  WorkerBuffer<T> dslab_;
  SlabSums<T> sums_;
  /// These serve the gradient of the offsets.
  std::optional<Panel> x_;
  Buffer rois_;
  /// [box, class, slab, bin, across or down]
  Buffer slopes_;
  Buffer doffsets_;
};

}  // namespace

void plan_backward(Planner& plan, const Pooling& pooling) {
  const Signature& call = plan.signature();
  const bool offsets_gradient =
      static_cast<bool>(at_port(call.op->outputs, call.outputs, "doffsets"));
  if (call.compute_type() == DType::f64) {
    plan.step(Backward<double>(plan, pooling, offsets_gradient));
  } else {
    plan.step(Backward<float>(plan, pooling, offsets_gradient));
  }
}

}  // namespace gradine::roi
