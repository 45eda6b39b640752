// Keeps the error of Winograd's weight gradient local.
//
// The transforms mix all taps of a pair of channels, and products of x and dy that belong to no
// tap. So an entry's rounding error goes with the largest of the pair's 36 points. The entry stands
// if the magnitudes of its own terms add up to a fair part of that. Mostly its value proves so.
// Where it is small, which is seldom, its first few terms do. Otherwise it is computed directly:
// term by term if they are few, and by the GEMM if they are many. So are sums of whole numbers,
// which must be exact.
#pragma once

#include <bitset>

#include "cpu/gemm/microkernel.h"
#include "ops/conv/cpu/winograd/terms.h"

namespace gradine {

/// A task's block of the weight gradient, summed over some tiles.
template <class T>
struct GradientBlock {
  Index group;
  Block tiles;
  WinogradSlice ins;
  Block outs;
  FilterBlock<T> entries;
  /// For each input channel and for each output channel.
  T* x_peaks;
  T* dy_peaks;
  /// Scratch, which is as large as the points of x, of dy and of the sums that the task is done
  /// with.
  T* patches;
  T* panels;
  T* sums;
};

template <class T>
class GradientGuard {
 public:
  /// An input channel of the block, and the GEMM's panels of output channels in which one of its
  /// entries does not stand. Threads cut blocks between panels, so they do not change these.
  struct Doubt {
    Index in;
    std::bitset<kMostWinogradColumns> panels;
  };

  /// The most that a task's block holds.
  struct Sizes {
    Index ins;
    Index outs;
    Index tiles;
    /// The values for each input channel in its `patches`. They hold a tile in all phases.
    Index points;
  };

  GradientGuard(Planner& plan, const WinogradProduct& product, const Sizes& most, Index tasks);

  /// Leaves out the tiles in which the group's dy is all zero. They add nothing, unless x is
  /// not finite there, so their inputs still raise `x_peaks`.
  TileBlock without_empty(const Run& run, const GradientBlock<T>& block, const Block& tiles) const;

  OwnTerms<T> terms_of(const Run& run, const GradientBlock<T>& block, int worker) const;

  /// Settles the small entries of one input channel, as far as that is quick. `point_peaks` has the
  /// peak of the points for each output channel.
  Doubt check(const GradientBlock<T>& block, OwnTerms<T>& terms, Index in,
              const T* point_peaks) const;

  /// Overwrites the entries in doubt.
  void recompute(const Run& run, const GradientBlock<T>& block, std::span<const Doubt> doubts,
                 int worker) const;

 private:
  const T* x_of(const Run& run, const GradientBlock<T>& block) const;
  const T* dy_of(const Run& run, const GradientBlock<T>& block) const;
  bool settle(const GradientRow<T>& row, OwnTerms<T>& terms, Index in, Index first_out) const;
  void gather(const T* x, const TileGrid& grid, std::span<const WinogradTile> tiles,
              std::span<const Doubt> doubts, T* patches) const;
  void sum_directly(const Run& run, const GradientBlock<T>& block, std::span<const Doubt> doubts,
                    int worker) const;

  WinogradProduct product_;
  const WinogradGuardKernels<T>* kernels_;
  const gemm::Microkernel* gemm_;
  /// In row-major order.
  std::vector<PhaseTap> taps_;
  /// The tiles of one direct product.
  Index at_once_;
  /// For `Nonzeros`, first of x in each phase and then of dy.
  Index pitch_;
  WorkerBuffer<WinogradTile> tiles_;
  WorkerBuffer<PixelSet> sets_;
  /// The GEMM's tables for the rows of A and of C.
  WorkerBuffer<Index> tables_;
};

}  // namespace gradine
