// The walk of the tiles in kernels.h over y, which all three passes share.
#pragma once

#include "ops/conv/cpu/grouped/rows.h"
#include "ops/conv/cpu/grouped/staging.h"
#include "ops/conv/cpu/grouped/tasks.h"

namespace gradine {

template <class T>
class TileSweep final : public BandTasks<T> {
 public:
  /// `lines` has made the problem's tensors readable or writable. They are in T unless `can_stage`.
  TileSweep(const TileKernels<T>& kernels, ChannelLines lines, const Correlation& whole,
            ConvPass pass, Isa isa);

  Index bands() const override { return ceil_div(rows_.product(), band_) * segments_; }

 private:
  using Base = BandTasks<T>;
  using Base::line_size_, Base::lines_, Base::pass_, Base::whole_;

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

  struct Task : Base::Task {
    bool non_temporal = false;
    /// The present band's rows of a staged tensor.
    RowStaging<T>::Held x{};
    RowStaging<T>::Held y{};
  };

  bool writes_y() const { return pass_ != ConvPass::backward_weights; }
  Correlation stage(Isa isa);
  void cut_bands(const Window& window);
  Index reserve(Planner& plan, Index tasks) override;
  Index list_pixels(Index band, Index* offsets) const override;
  BandPrefetcher prefetcher(const Task& task, const Buffer& data, Index lead, Index band) const;
  TileRun<T> start(const Task& task, const Phase& phase) const;
  void take_rows(Task& task, Index band) const;
  void sweep_band(const Task& task, const Phase& phase, Index band, BandPrefetchers* ahead) const;
  void sweep(const Base::Task& given) const override;

  TileKernel<T> any_;
  std::optional<RowStaging<T>> x_staging_;
  std::optional<RowStaging<T>> y_staging_;
  std::vector<Phase> phases_;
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
  WorkerBuffer<TileRow> band_rows_;
};

}  // namespace gradine
