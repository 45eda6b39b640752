// Keeps the error of Winograd's forward pass and data gradient local.
//
// The transforms mix all pixels of a tile and all taps of a filter, so an output's rounding error
// goes with the largest of those, and not with its own terms. The guard marks the outputs where the
// two may lie far apart, and the direct algorithm computes them again. An output whose window is
// all zero just gets the bias. The marks depend on the data and the shape alone.
#pragma once

#include <atomic>

#include "cpu/gemm/tables.h"
#include "ops/conv/cpu/implicit_gemm/implicit_gemm.h"
#include "ops/conv/cpu/winograd/guard_kernels.h"
#include "ops/conv/cpu/winograd/product.h"

namespace gradine {

template <class T>
class CorrelationGuard {
 public:
  CorrelationGuard(Planner& plan, const WinogradProduct& product);

  /// Clears the marks, before the first task.
  void begin(const Run& run) const;

  /// Marks all outputs, unless these filters are ordinary. `channel` is the first one's in y. With
  /// next to no zero among the weights, an output's terms are all zero only if its window is, or is
  /// nearly, which `check_outputs` sees.
  void check_filters(const Run& run, Index channel, const FilterBlock<T>& filters) const;
  /// Once all outputs are marked, Winograd's tasks need not go on.
  bool has_marked_all(const Run& run) const { return flag(run, kAll).load(); }

  /// Leaves out the tiles whose inputs are all zero.
  TileBlock without_empty(const Run& run, Index group, const Block& tiles) const;

  /// The outputs of a task.
  struct Outputs {
    Index group;
    const TileBlock& tiles;
    Block channels;
  };
  /// Sets to the bias each output whose window is all zero, those of the tiles left out included.
  /// Marks each other one whose window is faint beside the tile's peak, or whose tile's peak is not
  /// finite. A tile's peak is that of its `count` values in `peaks`.
  void check_outputs(const Run& run, const Outputs& outputs, const Peaks<T>& peaks,
                     Index count) const;

  /// Overwrites the marked outputs, after the last task. Returns whether there were any.
  bool recompute(const Run& run) const;
  /// Whether it overwrote one of the pixels at these offsets in y.
  bool has_marked(const Run& run, Offsets pixels) const;

 private:
  enum Flag : std::uint8_t { kAny, kAll, kFlags };
  /// A set of outputs for each tile that a block keeps.
  using OutputSets = std::array<PixelSet, kMostWinogradRows>;

  std::atomic_ref<std::uint8_t> flag(const Run& run, Flag which) const {
    return std::atomic_ref(run.data<std::uint8_t>(flags_)[which]);
  }
  /// Calls `visit(phase, t, tile)` for the inputs of each tile, in each phase and tap of the depth.
  template <class Visit>
  void for_inputs(std::span<const WinogradPhase> phases, const TileBlock& tiles,
                  const Visit& visit) const;
  void check_sums(const Run& run, std::span<const WinogradPhase> phases, const Outputs& outputs,
                  const T* peaks) const;
  PixelSet windows_without(const T* x, const WinogradPhase& phase, const WinogradTile& tile,
                           T limit, Index wanted, PixelSet outputs) const;
  void set_to_bias(const Run& run, const Outputs& outputs, const TileGrid& grid,
                   const WinogradTile& tile, PixelSet pixels) const;
  void mark(const Run& run, Index group, const TileGrid& grid, const WinogradTile& tile,
            PixelSet pixels) const;

  WinogradProduct product_;
  const WinogradGuardKernels<T>* kernels_;
  /// The large values that make a pixel strong.
  Index several_;
  Buffer flags_;
  /// For each channel of y, whether a zero has been found in its filter.
  Buffer has_zero_;
  /// As `partial_correlation` takes them.
  Buffer marks_;
  std::vector<Step> direct_;
};

}  // namespace gradine
