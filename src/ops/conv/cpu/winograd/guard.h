// Keeps the error of Winograd's forward pass and data gradient local.
//
// The transforms mix all pixels of a tile and all taps of a filter, so an output's rounding error
// goes with the largest of those, and not with its own terms. The guard marks the outputs where the
// two may lie far apart, and the direct algorithm computes them again. The marks depend on the data
// and the shape alone.
#pragma once

#include <atomic>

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

  /// Marks all outputs, unless these filters are ordinary. With no zero among the weights, an
  /// output's terms are all zero only if its window is, which `check_tiles` sees.
  void check_filters(const Run& run, const FilterBlock<T>& filters) const;
  /// If so, Winograd's tasks need not go on.
  bool has_marked_all(const Run& run) const { return flag(run, kAll).load(); }

  /// Marks each output of the tiles whose window is faint beside the tile's peak, and all of them
  /// if that is not finite. A tile's peak is that of its `count` values in `peaks`.
  void check_tiles(const Run& run, Index group, const Block& tiles, const Peaks<T>& peaks,
                   Index count) const;

  /// Overwrites the marked outputs, after the last task.
  void recompute(const Run& run) const;

 private:
  enum Flag : std::uint8_t { kAny, kAll, kFlags };

  std::atomic_ref<std::uint8_t> flag(const Run& run, Flag which) const {
    return std::atomic_ref(run.data<std::uint8_t>(flags_)[which]);
  }
  PixelSet faint_windows(const T* x, const WinogradTile& tile, T peak, PixelSet outputs) const;
  void mark(const Run& run, Index group, const WinogradTile& tile, PixelSet outputs) const;

  WinogradProduct product_;
  const WinogradGuardKernels<T>* kernels_;
  /// The window of a tile's first output.
  PixelSet window_;
  Buffer flags_;
  /// As `partial_correlation` takes them.
  Buffer marks_;
  Step direct_;
};

}  // namespace gradine
