// Gathers the inputs under each box of a convolution's output positions.
//
// A patch is a small channels-last copy of those inputs, zero padding included. In it, the offset
// of the input that a position's tap meets is the position's offset plus the tap's offset, which
// is all that the GEMM needs. So nothing is copied once for each tap, and a worker's scratch has a
// bound that is independent of the tensors.
#pragma once

#include "cpu/engines/copy_kernels.h"
#include "ops/conv/cpu/boxes.h"

namespace gradine {

class Patches : public SpatialTiles {
 public:
  /// A patch has room for `channels` channels of `x`, whose own channels are contiguous. Under a
  /// window of one tap that meets no padding, x serves as its own patch.
  Patches(const Window& window, const Spec& x, Index channels, Index most_pixels, Isa isa,
          Index images = 1);

  /// The scratch for one patch.
  Index size_bytes() const { return in_place_ ? 0 : largest().extents[0] * strides_[0] * element_; }
  /// The elements between neighbouring positions where x is its own patch, and otherwise 0.
  Index pitch_in_place() const { return in_place_ ? x_pitch_ : 0; }

  /// The offsets in a patch of the window's taps, in row-major order, and of a box's positions.
  std::vector<Index> tap_offsets() const;
  std::span<const Index> positions(const SpatialTile& box) const { return positions_[box]; }

  /// Makes the patch of `channels` channels, of which `x` points at the first.
  void gather(const std::byte* x, const SpatialTile& box, Index channels, std::byte* scratch) const;
  /// The address of the element at `offset` in that patch.
  const std::byte* find(const std::byte* x, const SpatialTile& box, Index offset,
                        const std::byte* scratch) const {
    return in_place_ ? x + (corner_of(box) + offset) * element_ : scratch + offset * element_;
  }
  /// Queues for prefetch what `gather` will read.
  void queue_prefetch(const void* x, const SpatialTile& box, Index channels,
                      PrefetchQueue& prefetches) const;

 private:
  /// Along one axis, a patch holds either the stretch of the input that the box covers, or each
  /// position's taps side by side. The second is shorter at a large stride or dilation.
  struct Axis {
    WindowAxis window;
    bool by_taps = false;

    Index length(Index positions) const;
    Index input_at(Index first_position, Index slot) const;
    Index position_step() const { return by_taps ? window.kernel : window.stride; }
    Index tap_step() const { return by_taps ? 1 : window.dilation; }
  };

  /// `count` pixels of a patch's row, from offset `to` on. Those from `begin` to `end` lie `step`
  /// apart in x, from offset `from` on, and the others are padding.
  struct PatchRow {
    Index to;
    Index count;
    Index begin;
    Index end;
    Index from;
    Index step;
  };

  /// Where in x the box's first position meets its one tap.
  Index corner_of(const SpatialTile& box) const;
  template <class Visit>
  void for_each_line(const SpatialTile& box, const Visit& visit) const;

  std::array<Axis, kSpatialAxes> axes_;
  Pixel strides_{};
  PixelOffsets positions_;
  Pixel x_strides_;
  Index element_;
  Index x_pitch_ = 0;
  bool in_place_;
  CopyKernels::Move* move_;
};

}  // namespace gradine
