// The walk of the tiles in grouped_kernels.h over y, which all three passes share.
#pragma once

#include "ops/conv/grouped_lines.h"
#include "ops/conv/grouped_rows.h"

namespace gradine {

/// The segments of the rows of y are taken in the order of memory, and all phases of a strided
/// data gradient together, so that each tensor passes through the cache once. A band is as many
/// segments as stay in L2 while the lines of channels go by in blocks whose weights stay in L1.
template <class T>
class Sweep {
 public:
  /// Some bands by some lines of channels.
  struct Part {
    Index first_band;
    Index last_band;
    Index first_line;
    Index last_line;
  };

  /// The phases are views of `whole`, whose tensors `lines` has made readable or writable.
  Sweep(Planner& plan, ChannelLines lines, const Correlation& whole,
        const std::vector<Correlation>& phases);

  const ChannelLines& lines() const { return lines_; }
  Index bands() const { return ceil_div(segments_.product(), band_); }
  /// The most pixels of y in a band.
  Index band_pixels() const { return band_ * segment_pixels_; }
  /// The elements of the packed weights, which are [phases, lines, ring, planes, taps, line].
  Index packed_size() const { return packed_size_; }

  /// Cuts the bands into `shares`, and the lines too where that leaves a large problem too few
  /// tasks. Call it once, before the steps run.
  void share_out(Planner& plan, Index shares);

  /// Copies the phases' weights to `packed`.
  void pack(const Run& run, T* packed) const;
  /// The reverse, for one phase.
  void unpack(const Run& run, const T* packed) const;

  /// y = bias + x·w
  void correlate(const Run& run, T* packed) const;
  /// Gives each share its own x·y, `packed_size()` apart.
  void weight_gradients(const Run& run, T* sums) const;

 private:
  struct Phase {
    Correlation problem;
    RowTiles tiles;
    /// Where its packed weights begin, and how many a line has.
    Index packed;
    Index line_size;
  };
  using Kernel = typename GroupedKernels<T>::Kernel;

  template <class Visit>
  void for_each_packed_line(const Run& run, const Visit& visit) const;
  Part part_of_task(Index task) const;
  Prefetcher prefetcher(const T* data, Index count, Index segment, Index first_line) const;
  void sweep(const Run& run, const Part& part, Kernel kernel, T* packed, bool streams,
             int worker) const;
  void sweep_segment(const Run& run, const Dims& segment, Index first_line, Kernel kernel,
                     T* packed, TileRun<T>& tiles, int worker) const;

  const GroupedKernels<T>* kernels_;
  ChannelLines lines_;
  Correlation whole_;
  std::vector<Phase> phases_;
  Index packed_size_ = 0;
  /// Images, depth, height, and segments in a row.
  Shape segments_;
  Index segment_pixels_ = 0;
  Index band_ = 0;
  Index block_ = 0;
  /// How far the last tap runs ahead of a segment's own part of x, in elements.
  Index x_lead_ = 0;
  Index shares_ = 0;
  Index splits_ = 0;
  WorkerBuffer<KernelRow> rows_;
  WorkerBuffer<Slide> slides_;
};

}  // namespace gradine
