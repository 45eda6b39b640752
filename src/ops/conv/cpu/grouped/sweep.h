// The walk of the tiles in kernels.h over y, which all three passes share.
#pragma once

#include "ops/conv/cpu/grouped/rows.h"
#include "ops/conv/cpu/grouped/staging.h"
#include "ops/conv/cpu/grouped/weights.h"

namespace gradine {

/// A band is a few rows of y, or a segment of them if they are long. Bands are taken in the order
/// of memory, and all phases of a strided data gradient together, so that each tensor passes
/// through the cache once. The other passes have one phase. In a weight gradient, y is dy.
template <class T>
class TileSweep {
 public:
  /// `lines` has made the problem's tensors readable or writable. They are in T unless `can_stage`.
  TileSweep(const TileKernels<T>& kernels, ChannelLines lines, const Correlation& whole,
            ConvPass pass, Isa isa);

  Index bands() const { return ceil_div(rows_.product(), band_) * segments_; }
  /// The elements of the packed weights.
  Index packed_size() const { return lines_.count() * line_size_; }

  /// Cuts the bands into `shares`, and the lines too where that leaves threads idle. Call it once,
  /// before the steps run.
  void share_out(Planner& plan, Index shares);

  /// y = bias + x·w, by way of `packed`.
  void correlate(const Run& run, T* packed) const;
  /// Split-K: sums x·dy over each share of the bands into packed weights of its own,
  /// `packed_size()` apart. A single share is unpacked into dw at once.
  void weight_gradients(const Run& run, T* sums) const;
  void unpack(const Run& run, const T* packed) const;

 private:
  struct Phase {
    TileKernel<T> whole_rows;
    RowTiles tiles;
    /// From one pixel of a row to the next.
    Index x_step;
    Index y_step;
    /// Where its pixels begin in y, and its taps in a packed plane.
    Index y;
    Index w;
  };

  /// What one worker does to some bands and some lines of channels.
  struct Task {
    const Run& run;
    int worker;
    Index first_band;
    Index last_band;
    Index first_line;
    Index last_line;
    T* packed = nullptr;
    bool non_temporal = false;
    /// The present band's rows of a staged tensor.
    RowStaging<T>::Held x{};
    RowStaging<T>::Held y{};
  };

  bool writes_y() const { return pass_ != ConvPass::backward_weights; }
  Correlation stage(Isa isa);
  void cut_bands(const Window& window);
  template <class Body>
  void for_line_ranges(const Run& run, const Body& body) const;
  Task task_at(const Run& run, Index index, int worker) const;
  BandPrefetcher prefetcher(const Task& task, const Buffer& data, Index lead, Index band) const;
  TileRun<T> start(const Task& task, const Phase& phase) const;
  void take_rows(Task& task, Index band) const;
  void sweep_band(const Task& task, const Phase& phase, Index band, BandPrefetchers* ahead) const;
  void sweep(Task& task) const;

  TileKernel<T> any_;
  ChannelLines lines_;
  Correlation whole_;
  ConvPass pass_;
  std::optional<RowStaging<T>> x_staging_;
  std::optional<RowStaging<T>> y_staging_;
  std::vector<Phase> phases_;
  PackedWeights weights_;
  /// The elements of one line's packed weights.
  Index line_size_;
  /// Whether x and y are small enough to be in the cache already, and so need no prefetch. If x is,
  /// so is y.
  bool x_cached_;
  bool y_cached_;
  bool crowded_ = false;
  /// Images, depth and height. Each such row has so many segments, of so many pixels.
  Shape rows_;
  Index segments_ = 0;
  Index segment_ = 0;
  /// The rows of a band.
  Index band_ = 0;
  /// How far the last tap runs ahead of a band's own part of x, in bytes.
  Index x_lead_ = 0;
  Index shares_ = 0;
  Index splits_ = 0;
  WorkerBuffer<TileRow> band_rows_;
};

}  // namespace gradine
