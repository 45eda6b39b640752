// How the work is cut. A slab is one image in up to four vectors of channels that share their
// footprints, so of one class and one group. A worker holds it channels-last, in L2 if it fits.
#pragma once

#include "ops/roi/cpu/footprints.h"
#include "ops/roi/cpu/panel.h"

namespace gradine::roi {

/// A slab, or a band of its rows.
struct Task {
  Index image;
  /// The class, and which of its slabs this is.
  Index label;
  Index slab;
  Channels image_channels;
  Channels pooled_channels;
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
  Slabs(const Pooling& pooling, Isa isa) : pooling_(pooling), kernels_(&RoiKernels<T>::get(isa)) {
    const Index vectors = ceil_div(pooling.channels / pooling.classes, kernels_->lanes);
    vectors_ = even_part(vectors, RoiKernels<T>::kMostVectors);
    per_class_ = ceil_div(vectors, vectors_);
    count_ = Shape{pooling.images, pooling.classes, per_class_, pooling.groups()}.product();
    const double bins = static_cast<double>(pooling.boxes) * pooling.bins();
    const double pixels = static_cast<double>(pooling.images) * pooling.pixels() * pooling.groups();
    small_ = (kBinCost * bins + pixels) * pooling.channels < 2 * kTaskElements;
  }

  const RoiKernels<T>& kernels() const { return *kernels_; }
  const typename RoiKernels<T>::Leaves& microkernels() const {
    return kernels_->microkernels[vectors_ - 1];
  }
  /// The channels of a pixel in scratch.
  Index width() const { return vectors_ * kernels_->lanes; }
  Index per_class() const { return per_class_; }
  Index most_tasks() const { return small_ ? 1 : count_ * kMostBands; }

  /// For each worker, scratch for a slab, and for a box's bins in a slab's channels.
  WorkerBuffer<T> image_scratch(Planner& plan, bool needed = true) const {
    return plan.worker_scratch<T>(needed ? checked_mul(pooling_.pixels(), width()) : 0,
                                  most_tasks());
  }
  template <class Value = T>
  WorkerBuffer<Value> pooled_scratch(Planner& plan) const {
    return plan.worker_scratch<Value>(checked_mul(pooling_.bins(), width()), most_tasks());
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

  /// Calls `body(task, worker)` in parallel. Slabs are cut into bands only if threads outnumber
  /// them, since the bands of a slab repeat some of its reading. That changes no bit: whichever
  /// band holds a pixel adds the same terms to it in the same order.
  template <class Body>
  void for_tasks(const Run& run, const Body& body) const {
    if (small_) {
      for (Index slab = 0; slab < count_; ++slab) body(task_at(slab, 0, 1), 0);
      return;
    }
    const Index wanted = ceil_div(thread_count(run.context()), std::max<Index>(count_, 1));
    const Index bands = std::min(wanted, kMostBands);
    parallel_for(run.context(), count_ * bands, [&](Index task, int worker) {
      body(task_at(task / bands, task % bands, bands), worker);
    });
  }

 private:
  static constexpr Index kMostBands = 4;
  /// A bin takes about as long as moving this many pixels.
  static constexpr double kBinCost = 4;

  Task task_at(Index slab, Index band, Index bands) const {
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
            .band = {band * height / bands, (band + 1) * height / bands}};
  }

  Pooling pooling_;
  const RoiKernels<T>* kernels_;
  Index vectors_;
  Index per_class_;
  Index count_;
  bool small_;
};

}  // namespace gradine::roi
