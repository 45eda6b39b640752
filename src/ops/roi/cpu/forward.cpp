#include "ops/roi/cpu/plan.h"
#include "ops/roi/cpu/slabs.h"

namespace gradine::roi {
namespace {

template <class T>
class Forward {
 public:
  Forward(Planner& plan, const Pooling& pooling)
      : pooling_(pooling),
        slabs_(pooling, plan.isa()),
        footprints_(plan, pooling, slabs_.tasks().most()),
        x_(Panel::input(plan, "x", dtype_of<T>())),
        y_(Panel::output(plan, "y", dtype_of<T>(), slabs_.pooled_layout())),
        count_(Panel::output(plan, "count", dtype_of<T>(), slabs_.pooled_layout())),
        argmax_(Panel::output(plan, "argmax", dtype_of<Position<T>>())),
        slab_(slabs_.image_scratch(plan)),
        values_(slabs_.pooled_scratch(plan)),
        positions_(slabs_.template pooled_scratch<Position<T>>(plan)),
        counts_(plan.worker_scratch<T>(pooling.bins(), slabs_.tasks().most())) {}

  void operator()(const Run& run) const {
    slabs_.for_tasks(run, [&](const Task& task, int worker) {
      if (task.rows.size() == 0 || task.columns.size() == 0) return;
      Index filled = 0;
      const std::span<const Box> boxes = footprints_.boxes_of(run, task.image);
      for (std::size_t i = 0; i < boxes.size(); ++i) {
        if (!task.owns(boxes[i])) continue;
        slabs_.fill(run, x_, task, boxes[i], run.data(slab_, worker), filled);
        pool(run, task, boxes[i], after(boxes, i), worker);
      }
    });
  }

 private:
  void pool(const Run& run, const Task& task, const Box& box, const Box& next, int worker) const {
    footprints_.prefetch(run, task.bins(next));
    Lookahead y_ahead = y_.lookahead(run, task.pooled(next));
    Lookahead saved_ahead = (count_ ? count_ : argmax_).lookahead(run, task.pooled(next));

    const auto& microkernels = slabs_.microkernels();
    const auto maximum = slabs_.maximum();
    const Index width = slabs_.width();
    const T* const slab = run.data(slab_, worker);
    T* const values = run.data(values_, worker);
    T* const counts = run.data(counts_, worker);
    Position<T>* const positions = run.data(positions_, worker);
    Index bin = 0;
    const auto pool_bin = [&](const Footprint<T>& footprint, Index, T samples) {
      if (pooling_.method == Method::maximum) {
        maximum(slab, pooling_.across.size, footprint, values + bin * width,
                positions + bin * width);
      } else {
        microkernels.gather(slab, pooling_.across.size, footprint, values + bin * width);
      }
      counts[bin++] = samples;
      y_ahead.next();
      saved_ahead.next();
    };
    footprints_.for_bins(run, worker, task.bins(box), pool_bin);

    const Patch patch = task.pooled(box);
    y_.write(run, patch, values, width);
    if (count_) count_.write(run, patch, counts, 1, 0);
    if (argmax_) argmax_.write(run, patch, positions, width);
  }

  Pooling pooling_;
  Slabs<T> slabs_;
  Footprints<T> footprints_;
  Panel x_;
  Panel y_;
  Panel count_;
  Panel argmax_;
  WorkerBuffer<T> slab_;
  WorkerBuffer<T> values_;
  WorkerBuffer<Position<T>> positions_;
  WorkerBuffer<T> counts_;
};

}  // namespace

void plan_forward(Planner& plan, const Pooling& pooling) {
  if (plan.signature().compute_type() == DType::f64) {
    plan.step(Forward<double>(plan, pooling));
  } else {
    plan.step(Forward<float>(plan, pooling));
  }
}

}  // namespace gradine::roi
