// The one computation behind Winograd's three passes: at each point of each phase, a matrix product
// of two transformed tensors, which is transformed back.
//
//                  rows             depth            columns
//     correlation  tiles            input channels   output channels     y  = x · w
//     gradient     input channels   tiles            output channels     dw = xᵀ · dy
//
// A task takes a block of the result through all of it, so that points, which are 2 to 9 times
// as large as the pixels, never leave the cache. It transforms its own operands: that costs as
// much as 7 more rows and columns, which is less than reading them from memory would.
#pragma once

#include "cpu/gemm/microkernel.h"
#include "ops/conv/cpu/weight_blocks.h"
#include "ops/conv/cpu/winograd/guard_kernels.h"
#include "ops/conv/cpu/winograd/product.h"

namespace gradine {

/// Counts through all `blocks` for each tap of the window's depth.
inline WinogradSlice slice_at(const Blocks& blocks, Index index) {
  return {blocks[index % blocks.count()], index / blocks.count()};
}

/// The blocks, transforms and products of a task. data.cpp and weights.cpp each hold one, and say
/// in which order to take them.
template <class T>
class WinogradStep {
 public:
  using Kernel = typename WinogradKernels<T>::Kernel;
  /// The depth that a task transforms at a time.
  static constexpr Index kDepth = 64;

  WinogradStep(Planner& plan, const WinogradProduct& given);

  /// A worker's points.
  struct Operands {
    T* left;
    T* sums;
    /// Its own, unless the weights are shared.
    T* right;
  };
  Operands operands(const Run& run, int worker) const {
    T* const left = run.data(points_, worker);
    return {left, left + left_layout.size(), left + left_layout.size() + sums_layout.size()};
  }

  Index depth_slices() const {
    return depth.count() * (product.is_gradient() ? 1 : product.depth_taps());
  }
  FilterBlock<T> filters_in(T* scratch, Index ins, Index outs) const {
    return {scratch, outs, ins, weights.scratch().strides()[2], scratch_taps_};
  }

  /// Some tiles of one phase, and some channels of one group.
  struct Part {
    const WinogradPhase& phase;
    Index group;
    const TileBlock& tiles;
    WinogradSlice channels;
  };
  /// From x to the left operand, from dy to the right one, and from the sums to y.
  void interpolate(const Run& run, const Part& part, T* left, const Peaks<T>& peaks) const;
  void evaluate(const Run& run, const Part& part, T* right, const Peaks<T>& peaks) const;
  void project(const Run& run, const Part& part, T* sums) const;
  /// In `scratch`, a block of weights is one tile for each input channel.
  void transform_weights(Kernel* kernel, T* scratch, Index ins, Index outs, const Points& layout,
                         T* points, const Peaks<T>& peaks = {}) const;
  /// The pixels that a worker transforms next, and how many of their bytes to prefetch during the
  /// product at each point.
  struct Upcoming {
    PrefetchQueue pixels;
    Index pace = 0;
  };
  /// Lists the pixels of x and y under these tiles, to be fetched over so many products, if that
  /// pays.
  void look_ahead(const Run& run, const Block& tiles, Index products, Upcoming& upcoming) const;
  /// The products at the points of a phase. `sizes` are rows, columns and depth.
  void multiply(const WinogradPhase& phase, const Operands& points, std::array<Index, 3> sizes,
                bool accumulate, Upcoming& upcoming) const;

  WinogradProduct product;
  const WinogradKernels<T>* kernels;
  WinogradKernels<T>::ForWeights weight_kernels;
  const gemm::Microkernel* microkernel;
  bool shares_weights;
  Blocks rows;
  Blocks depth;
  Blocks columns;
  /// Groups, shares, slices of rows, blocks of columns.
  Shape tasks;
  Points left_layout;
  Points right_layout;
  Points sums_layout;
  WeightBlocks weights;
  WorkerBuffer<T> weight_scratch;

 private:
  const WinogradKernels<T>::ForData& kernels_of(const WinogradPhase& phase) const;
  /// Sets the job's pixels, tiles and channels, and runs it.
  void transform(const Run& run, Kernel* kernel, const TileGrid& grid, const Part& part,
                 Transform<T> job) const;

  std::vector<Index> a_rows_;
  std::vector<Index> a_depth_;
  std::vector<Index> c_rows_;
  /// The offsets of a square's taps in `weight_scratch`.
  std::vector<Index> scratch_taps_;
  WorkerBuffer<T> points_;
};

template <class T>
void add_winograd_correlation(Planner& plan, const WinogradProduct& product);
template <class T>
void add_winograd_gradient(Planner& plan, const WinogradProduct& product);

}  // namespace gradine
