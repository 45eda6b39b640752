// The region operators' slabs (cpu/engines/scatter/slabs.h). A slab's channels share their
// footprints, so they are of one class and one group.
#pragma once

#include "cpu/engines/scatter/panel.h"
#include "cpu/engines/scatter/slabs.h"
#include "ops/roi/cpu/footprints.h"

namespace gradine::roi {

/// A slab, or a band of its rows.
struct Task {
  Index image;
  /// The class, and which of its slabs this is.
  Index label;
  Index slab;
  StridedChannels image_channels;
  StridedChannels pooled_channels;
  /// The bins of the slab's group.
  Range rows;
  Range columns;
  Range band;

  Patch pooled(const Box& box) const { return {box.index, pooled_channels, rows, columns}; }
  Bins bins(const Box& box) const { return {box.index, label, rows, columns}; }
  /// True for exactly one of a slab's tasks.
  bool owns(const Box& box) const { return box.top >= band.begin && box.top < band.end; }
};

/// The box to prefetch while the one at `position` is pooled.
inline const Box& after(std::span<const Box> boxes, std::size_t position) {
  return boxes[std::min(position + 1, boxes.size() - 1)];
}

template <class T>
class Slabs {
 public:
  Slabs(const Pooling& pooling, Isa isa)
      : pooling_(pooling),
        kernels_(&RoiKernels<T>::get(isa)),
        engine_(&Kernels<T>::get(isa)),
        width_(slab_width(pooling.channels / pooling.classes, engine_->lanes)),
        vectors_(width_ / engine_->lanes),
        per_class_(ceil_div(pooling.channels / pooling.classes, width_)) {
    const double bins = static_cast<double>(pooling.boxes) * pooling.bins();
    const double pixels = static_cast<double>(pooling.images) * pooling.pixels() * pooling.groups();
    tasks_ = {Shape{pooling.images, pooling.classes, per_class_, pooling.groups()}.product(),
              (kBinCost * bins + pixels) * pooling.channels};
  }

  const RoiKernels<T>& kernels() const { return *kernels_; }
  auto maximum() const { return kernels_->maximum[vectors_ - 1]; }
  const auto& microkernels() const { return engine_->of_bins[vectors_ - 1]; }
  /// The channels of a pixel in scratch.
  Index width() const { return width_; }
  Index per_class() const { return per_class_; }
  const SlabTasks& tasks() const { return tasks_; }

  /// For each worker, scratch for a slab, and for a box's bins in a slab's channels.
  WorkerBuffer<T> image_scratch(Planner& plan, bool needed = true) const {
    return plan.worker_scratch<T>(needed ? checked_mul(pooling_.pixels(), width()) : 0,
                                  tasks_.most());
  }
  template <class Value = T>
  WorkerBuffer<Value> pooled_scratch(Planner& plan) const {
    return plan.worker_scratch<Value>(checked_mul(pooling_.bins(), width()), tasks_.most());
  }

  /// The layout in which to hold a pooled tensor, if not its own. Groups of bins belong to
  /// different tasks, which must not share cache lines.
  std::optional<Layout> pooled_layout() const {
    if (pooling_.groups() == 1) return {};
    return Layout::ordered({2, 3, 0, 1});
  }

  /// Reads the rows of `box` into `slab`, but for those above `filled`, which it then advances.
  void fill(const Run& run, const Panel& x, const Task& task, const Box& box, T* slab,
            Index& filled) const {
    if (box.bottom <= filled) return;
    const Range rows{std::max(filled, box.top), box.bottom};
    x.read(run, image_patch(task, rows), slab + rows.begin * row_size(), width());
    filled = box.bottom;
  }

  Patch image_patch(const Task& task, Range rows) const {
    return {task.image, task.image_channels, rows, {0, pooling_.across.size}};
  }
  Index row_size() const { return pooling_.across.size * width(); }

  /// Calls `body(task, worker)` in parallel.
  template <class Body>
  void for_tasks(const Run& run, const Body& body) const {
    tasks_.for_each(run,
                    [&](Index slab, Band band, int worker) { body(task_at(slab, band), worker); });
  }

 private:
  /// A bin takes about as long as moving this many pixels.
  static constexpr double kBinCost = 4;

  Task task_at(Index slab, Band band) const {
    const Dims at = unravel(slab, {pooling_.images, pooling_.classes, per_class_,
                                   pooling_.down.groups, pooling_.across.groups});
    const Index class_size = pooling_.channels / pooling_.classes;
    const Index first = at[1] * class_size + at[2] * width();
    const Index count = std::min(width(), class_size - at[2] * width());
    const Index group = at[3] * pooling_.across.groups + at[4];
    // An image with no rows still needs a band that owns its boxes.
    const Index height = std::max<Index>(pooling_.down.size, 1);
    return {.image = at[0],
            .label = at[1],
            .slab = at[2],
            .image_channels = {first * pooling_.groups() + group, pooling_.groups(), count},
            .pooled_channels = {first, 1, count},
            .rows = bins_of_group(pooling_.down, at[3]),
            .columns = bins_of_group(pooling_.across, at[4]),
            .band = band.of(height)};
  }

  Pooling pooling_;
  const RoiKernels<T>* kernels_;
  const Kernels<T>* engine_;
  Index width_;
  Index vectors_;
  Index per_class_;
  SlabTasks tasks_;
};

}  // namespace gradine::roi
