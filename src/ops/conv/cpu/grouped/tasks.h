// How the work of a pass is divided among threads, whichever microkernels do it.
#pragma once

#include "cpu/gemm/tables.h"
#include "ops/conv/cpu/algorithm.h"
#include "ops/conv/cpu/box.h"
#include "ops/conv/cpu/grouped/weights.h"

namespace gradine {

/// A band is a few rows of y, or a segment of them if they are long. Bands are taken in the order
/// of memory, and all phases of a strided data gradient together, so that each tensor passes
/// through the cache once. The other passes have one phase. In a weight gradient, y is dy.
///
/// A subclass cuts the bands, by the shape alone, and computes them.
template <class T>
class BandTasks {
 public:
  virtual ~BandTasks() = default;

  virtual Index bands() const = 0;
  const ChannelLines& lines() const { return lines_; }
  /// The elements of the packed weights.
  Index packed_size() const { return lines_.count() * line_size_; }

  /// Cuts the bands into `shares`, and the lines too where that leaves threads idle. Call it once,
  /// before the steps run.
  void share_out(Planner& plan, Index shares);

  /// y = bias + x·w, by way of `packed`. Each band is a part for the epilogue.
  void correlate(const Run& run, T* packed) const;
  /// Split-K: sums x·dy over each share of the bands into packed weights of its own,
  /// `packed_size()` apart. A single share is unpacked into dw at once.
  void weight_gradients(const Run& run, T* sums) const;
  void unpack(const Run& run, const T* packed) const;

 protected:
  /// What one worker does to some bands and some lines of channels.
  struct Task {
    const Run& run;
    int worker;
    Index first_band;
    Index last_band;
    Index first_line;
    Index last_line;
    T* packed = nullptr;
  };

  BandTasks(ChannelLines lines, const Correlation& whole, ConvPass pass);

  /// Calls `add(phase, y, w)` for each phase of `seen`, which is the problem as the microkernels
  /// see it. Its pixels begin at offset `y`, and its taps at `w` in a packed plane. That returns
  /// the phase's taps in the order in which they are to be packed.
  using AddPhase = std::function<std::vector<Dims>(const Correlation&, Index y, Index w)>;
  void add_phases(const Correlation& seen, Isa isa, const AddPhase& add);

  /// Reserves scratch for so many tasks, and returns the most pixels in a band.
  virtual Index reserve(Planner& plan, Index tasks) = 0;
  virtual void sweep(const Task& task) const = 0;
  /// Writes the offsets in y of a band's pixels, and returns their number.
  virtual Index list_pixels(Index band, Index* offsets) const = 0;

  Block channels_of(const Task& task) const;
  bool has_epilogue() const { return whole_.epilogue || whole_.statistics; }
  /// To be called when a task has written a band of y.
  void finish(const Task& task, Index band) const;

  ChannelLines lines_;
  Correlation whole_;
  ConvPass pass_;
  /// The elements of one line's packed weights.
  Index line_size_;

 private:
  template <class Body>
  void for_line_ranges(const Run& run, const Body& body) const;
  Task task_at(const Run& run, Index index, int worker) const;

  PackedWeights weights_;
  Index shares_ = 0;
  Index splits_ = 0;
  Epilogue measure_;
  WorkerBuffer<Index> pixels_;
};

/// Half a small L3. More data than this is not in the cache, and would not stay there.
inline constexpr Index kCachedBytes = 8 << 20;
/// The sets of L1 repeat every 4 KB, so pixels a multiple of this apart fall in one or two of them.
inline constexpr Index kTwoSetsPitch = 2048;

}  // namespace gradine
