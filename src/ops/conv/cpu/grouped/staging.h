// How the bands of sweep.h get at a tensor in another type than the tiles'.
#pragma once

#include "cpu/engines/tile_copy.h"
#include "ops/conv/cpu/algorithm.h"

namespace gradine {

/// True if a band of this correlation meets so few rows that it pays to convert them for each.
bool can_stage(const Correlation& problem);

/// A worker's copy in T of the rows that one band meets in a dense channels-last tensor. So 16-bit
/// data passes through memory only once, and in 16 bits. Rows that two bands meet are converted
/// twice, since keeping them for the next band would move the copy on through L2 and out of it.
template <class T>
class RowStaging {
 public:
  /// A copy of some channels of some rows. Rows are counted through all images.
  struct Held {
    T* copy = nullptr;
    /// The offset in `seen()` at which the copy begins.
    Index origin = 0;
    Block rows{};
    Block channels{};
  };

  /// `reach` leads from each row of a band to the rows of `data` that it meets.
  RowStaging(const Buffer& data, const WindowAxis& reach, Isa isa);

  /// The tensor as the tiles see it. Only its spec holds.
  Buffer seen() const;

  /// Reserves scratch for bands of up to `band` rows. Call it once, before the steps run.
  void reserve(Planner& plan, Index band, Index tasks);

  /// The worker's scratch for what `band` meets. Nothing is read yet.
  Held hold(const Run& run, int worker, Block band, Block channels) const;
  void read(const Run& run, const Held& held) const;
  void write(const Run& run, const Held& held) const;

 private:
  template <class Visit>
  void for_each_stretch(const Run& run, const Held& held, const Visit& visit) const;

  Buffer data_;
  WindowAxis reach_;
  Index width_;
  Index channels_;
  /// From one held pixel to the next.
  Index pitch_;
  TileCopy reader_;
  TileCopy writer_;
  WorkerBuffer<T> copies_;
};

}  // namespace gradine
