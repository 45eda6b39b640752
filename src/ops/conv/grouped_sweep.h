// The walk of the tiles in grouped_kernels.h over y, which all three passes share.
#pragma once

#include "ops/conv/grouped_lines.h"
#include "ops/conv/grouped_rows.h"

namespace gradine {

/// The segments of the rows of y are taken in the order of memory, and all phases of a strided
/// data gradient together, so that each tensor passes through the cache once. A band is as many
/// segments as stay in L2 while the lines of channels go by in blocks whose weights stay in L1.
template <class T>
class TileSweep {
 public:
  /// The phases are views of `whole`, whose tensors `lines` has made readable or writable.
  TileSweep(Planner& plan, ChannelLines lines, const Correlation& whole,
            const std::vector<Correlation>& phases);

  Index bands() const { return ceil_div(segments_.product(), band_); }
  /// The elements of the packed weights, which are [phases, lines, turns, ...] and then as
  /// `RowTiles` has them.
  Index packed_size() const { return packed_size_; }

  /// Cuts the bands into `shares`, and the lines too where that leaves a large problem too few
  /// tasks. Call it once, before the steps run.
  void share_out(Planner& plan, Index shares);

  /// Copies the phases' weights to `packed`, and back.
  void pack(const Run& run, T* packed) const;
  void unpack(const Run& run, const T* packed) const;

  /// y = bias + x·w
  void correlate(const Run& run, T* packed) const;
  /// Gives each share its own x·y, `packed_size()` apart. There must be one phase.
  void weight_gradients(const Run& run, T* sums) const;

 private:
  struct Phase {
    Correlation problem;
    SlideKernels<T> kernels;
    RowTiles tiles;
    /// Where its packed weights begin, and how many a line has.
    Index packed;
    Index line_size;
  };

  /// What one worker does to some bands and some lines of channels.
  struct Task {
    const Run& run;
    int worker;
    Index first_band;
    Index last_band;
    Index first_line;
    Index last_line;
    decltype(&SlideKernels<T>::correlate) kernel = nullptr;
    T* packed = nullptr;
    bool streams = false;
  };

  void add_phase(const Correlation& phase, Index segment);
  template <class Visit>
  void for_each_packed_line(const Run& run, const Visit& visit) const;
  Task task_at(const Run& run, Index index, int worker) const;
  Prefetcher prefetcher(const Task& task, const Buffer& data, Index lead, Index band) const;
  void sweep(const Task& task) const;
  void sweep_segment(const Task& task, const Phase& phase, const Dims& segment, Index first_line,
                     TileRun<T>& tiles) const;

  const GroupedKernels<T>* kernels_;
  ChannelLines lines_;
  Correlation whole_;
  std::vector<Phase> phases_;
  Index packed_size_ = 0;
  /// Images, depth, height, and segments in a row.
  Shape segments_;
  /// The segments of a band, and about how many pixels of y they hold in all phases.
  Index band_ = 0;
  Index band_pixels_ = 0;
  /// How far the last tap runs ahead of a segment's own part of x, in elements.
  Index x_lead_ = 0;
  Index shares_ = 0;
  Index splits_ = 0;
  WorkerBuffer<Slide> slides_;
};

}  // namespace gradine
