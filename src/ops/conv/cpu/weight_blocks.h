// Moves blocks of weights between the caller's tensor and a worker's scratch, inside a task. Large
// weights then pass through memory once, and not once more to change their layout or type.
#pragma once

#include <map>

#include "cpu/engines/copy.h"
#include "cpu/gemm/microkernel.h"
#include "ops/conv/cpu/algorithm.h"

namespace gradine {

/// Panels of output channels, each [input channels, taps, panel], as the GEMM's B. From the usual
/// oihw, that is one plain transposition.
inline Layout packed_weights(const gemm::Microkernel& kernel) {
  return kernel.packed(identity_order(3 + kSpatialAxes), 1, 2);
}

class WeightBlocks {
 public:
  /// Of groups, output channels, input channels and depth taps. Height and width stay whole.
  using Cuts = std::array<Blocks, 4>;
  using Place = std::array<Block, 4>;
  enum class Direction : std::uint8_t { read, write };

  WeightBlocks() = default;
  /// In scratch, a block is of `dtype`, with its output channels last: in `panels` if those
  /// are given, and otherwise at the strides of `scratch()`.
  WeightBlocks(const Buffer& w, const Cuts& cuts, Direction direction, DType dtype, Isa isa,
               const std::optional<Layout>& panels = {});

  /// Holds any block.
  const Spec& scratch() const { return scratch_; }

  /// Reads or writes the block at `place` of w, or of a share that follows w.
  void copy(const Run& run, const Place& place, void* scratch, Index share = 0) const;

 private:
  Buffer w_;
  Spec scratch_;
  Direction direction_ = Direction::read;
  /// By a block's extents.
  std::map<std::array<Index, 4>, Copy> copies_;
};

}  // namespace gradine
