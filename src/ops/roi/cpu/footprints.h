// What each bin of each box reads, worked out once for all channels.
//
// Every method is separable, so a bin is a strip of taps along each axis, in which samples that
// share a pixel are merged. Bins that differ only along the other axis share a strip.
#pragma once

#include "ops/roi/bins.h"
#include "ops/roi/cpu/kernels.h"
#include "ops/roi/ports.h"
#include "runtime/planner.h"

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

/// Some of a box's bins, as one class sees them.
struct Bins {
  Index box;
  Index label;
  Range rows;
  Range columns;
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

  /// Starts to bring the strips of some bins, at least one, into cache.
  void prefetch(const Run& run, const Bins& bins) const;

  /// Calls `visit(footprint, bin, samples)` for each of the bins, in row-major order. `samples` is
  /// what the bin's sum is divided by.
  template <class Visit>
  void for_bins(const Run& run, int worker, const Bins& bins, const Visit& visit) const {
    const Index first = first_strip(bins.box, bins.label);
    const Strip* const strips = run.data<Strip>(strips_) + first;
    const Tap<T>* const taps = run.data<Tap<T>>(taps_) + first * capacity_;
    for (Index i = bins.rows.begin; i < bins.rows.end; ++i) {
      for (Index j = bins.columns.begin; j < bins.columns.end; ++j) {
        const auto taps_of = [&](Index strip, Axis axis) {
          const bool kept = strips[strip].taps <= capacity_;
          return std::span(kept ? taps + strip * capacity_ : retrace(run, worker, bins, axis, i, j),
                           strips[strip].taps);
        };
        const Index down = strip_down(i, j);
        const Index across = strip_across(i, j);
        const T samples = static_cast<T>(Index{strips[down].samples} * strips[across].samples);
        visit(Footprint<T>{taps_of(down, Axis::down), taps_of(across, Axis::across),
                           1 / std::max<T>(samples, 1)},
              i * pooling_.across.bins + j, samples);
      }
    }
  }

 private:
  enum class Axis : std::uint8_t { down, across };

  struct Strip {
    std::int32_t taps;
    std::int32_t samples;
  };

  /// A class has vertical strips as [PH, parts across], then horizontal ones as [parts down, PW].
  Index first_strip(Index box, Index label) const {
    return (box * pooling_.classes + label) * strips_per_class_;
  }
  Index strip_down(Index i, Index j) const { return i * pooling_.across.parts + part_across_[j]; }
  Index strip_across(Index i, Index j) const {
    return strips_down_ + part_down_[i] * pooling_.across.bins + j;
  }

  Side<T> side(const Run& run, Index box, Axis axis) const;
  /// The offsets of a box and class, or null.
  const T* offsets(const Run& run, Index box, Index label) const;
  /// Works out a strip, whose taps go to `to` in ascending order of pixels.
  Strip trace(Axis axis, Side<T> side, Index bin, const T* offsets, Index part, Tap<T>* to) const;
  /// The taps of a strip that was too long to keep, in the worker's scratch.
  const Tap<T>* retrace(const Run& run, int worker, const Bins& bins, Axis axis, Index i,
                        Index j) const;
  Box fill(const Run& run, Index box, Tap<T>* spare) const;

  Pooling pooling_;
  std::vector<Index> part_down_;
  std::vector<Index> part_across_;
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
