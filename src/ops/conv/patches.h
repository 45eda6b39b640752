// Cuts a convolution's output positions into boxes, and gathers the inputs under each box.
//
// A patch is a small channels-last copy of those inputs, zero padding included. In it, the offset
// of the input that a position's tap meets is the position's offset plus the tap's offset, which
// is all that the GEMM needs. So nothing is copied once for each tap, and a worker's scratch has a
// bound that is independent of the tensors.
#pragma once

#include "ops/window.h"
#include "simd/copy_kernels.h"

namespace gradine {

/// Image, depth, height, width.
using Pixel = std::array<Index, 1 + kSpatialAxes>;

struct Box {
  Pixel first;
  Pixel extents;

  Index pixels() const { return extents[0] * extents[1] * extents[2] * extents[3]; }
};

/// The strides between the pixels of a tensor [N, C, depth, height, width].
inline Pixel pixel_strides(const Spec& spec) {
  return {spec.strides()[0], spec.strides()[2], spec.strides()[3], spec.strides()[4]};
}

/// Writes the offset in such a tensor of each of the box's pixels, in row-major order.
void list_offsets(const Box& box, const Pixel& strides, Index* offsets);

class Patches {
 public:
  /// A patch has room for `channels` channels of `x`, whose own channels are contiguous.
  Patches(const Window& window, const Spec& x, Index channels, Isa isa);

  Index count() const { return counts_.product(); }
  Box box(Index index) const;
  Index most_pixels() const { return Box{{}, box_extents_}.pixels(); }
  /// The elements of one patch.
  Index size() const { return box_extents_[0] * strides_[0]; }

  /// The offsets in a patch, in row-major order, of the window's taps and of a box's positions.
  std::vector<Index> tap_offsets() const;
  void list_positions(const Box& box, Index* offsets) const;

  /// Fills `patch` with `channels` channels, of which `x` points at the first.
  void gather(const void* x, const Box& box, Index channels, void* patch) const;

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

  void gather_row(const std::byte* row, const Box& box, Index channels, std::byte* to) const;
  void copy_pixels(const std::byte* row, Index first, Index step, Index count, Index channels,
                   std::byte* to) const;

  std::array<Axis, kSpatialAxes> axes_;
  Pixel outputs_;
  Pixel box_extents_{};
  Shape counts_;
  Pixel strides_{};
  Pixel x_strides_;
  Index element_;
  CopyKernels::Move* move_;
};

}  // namespace gradine
