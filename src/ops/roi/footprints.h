// What each bin of each box reads, worked out once for all channels.
//
// Every method is separable, so a bin is a strip of taps along each axis, in which samples that
// share a pixel are merged. Bins that differ only along the other axis share a strip.
#pragma once

#include "ops/planner.h"
#include "ops/roi/bins.h"
#include "ops/roi/kernels.h"

namespace gradine::roi {

struct Box {
  Index image;
  /// The rows of the image that it reads. Both are 0 if there are none.
  Index top;
  Index bottom;
  /// Its row of `rois`.
  Index index;

  auto operator<=>(const Box&) const = default;
};

/// A table in a plan's scratch.
template <class T>
class Footprints {
 public:
  /// Adds the steps that check the boxes and fill the table. At most `tasks` tasks will read it.
  Footprints(Planner& plan, const Pooling& pooling, Index tasks);

  /// An image's boxes from the top down, so that those which follow each other share cache.
  std::span<const Box> boxes_of(const Run& run, Index image) const;

  /// The part, in row-major order, whose offset moves bin (i, j).
  Index part(Index i, Index j) const {
    return part_down_[i] * pooling_.across.parts + part_across_[j];
  }

  /// Calls `visit(footprint, bin, samples)` for these bins of a box and class, in row-major order.
  /// `samples` is what the bin's sum is divided by.
  template <class Visit>
  void for_bins(const Run& run, int worker, Index box, Index label, Range rows, Range columns,
                const Visit& visit) const {
    const Index first = (box * pooling_.classes + label) * strips_per_class_;
    const Strip* const strips = run.data<Strip>(strips_) + first;
    const Tap<T>* const taps = run.data<Tap<T>>(taps_) + first * capacity_;
    const auto taps_of = [&](Index strip, Index spare_offset) -> std::span<const Tap<T>> {
      const auto count = static_cast<std::size_t>(strips[strip].taps);
      if (strips[strip].taps <= capacity_) return {taps + strip * capacity_, count};
      Tap<T>* const spare = run.data(spare_, worker) + spare_offset;
      trace(run, box, label, strip, spare);
      return {spare, count};
    };
    for (Index i = rows.begin; i < rows.end; ++i) {
      for (Index j = columns.begin; j < columns.end; ++j) {
        const Index down = i * pooling_.across.parts + part_across_[j];
        const Index across = strips_down_ + part_down_[i] * pooling_.across.bins + j;
        const T samples = static_cast<T>(Index{strips[down].samples} * strips[across].samples);
        visit(Footprint<T>{taps_of(down, 0), taps_of(across, pooling_.down.size),
                           1 / std::max<T>(samples, 1)},
              i * pooling_.across.bins + j, samples);
      }
    }
  }

 private:
  struct Strip {
    std::int32_t taps;
    std::int32_t samples;
  };

  /// Works out a strip, whose taps go to `to` in ascending order of pixels.
  Strip trace(const Run& run, Index box, Index label, Index strip, Tap<T>* to) const;
  Box fill(const Run& run, Index box, Tap<T>* spare) const;

  Pooling pooling_;
  std::vector<Index> part_down_;
  std::vector<Index> part_across_;
  /// A class has vertical strips as [PH, parts across], then horizontal ones as [parts down, PW].
  Index strips_down_;
  Index strips_per_class_;
  /// Longer strips are traced again when they are used, so the table does not grow with the image.
  Index capacity_;

  Buffer rois_;
  Buffer offsets_;
  Buffer boxes_;
  Buffer strips_;
  Buffer taps_;
  /// Room for one strip of each axis.
  WorkerBuffer<Tap<T>> spare_;
};

}  // namespace gradine::roi
