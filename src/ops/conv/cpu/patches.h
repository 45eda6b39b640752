// Gathers the inputs under each box of a convolution's output positions.
//
// A patch is a small channels-last copy of those inputs, zero padding included. In it, the offset
// of the input that a position's tap meets is the position's offset plus the tap's offset, which
// is all that the GEMM needs. So nothing is copied once for each tap, and a worker's scratch has a
// bound that is independent of the tensors.
#pragma once

#include <optional>

#include "cpu/engines/copy_kernels.h"
#include "cpu/gemm/gemm.h"
#include "ops/conv/cpu/planes.h"

namespace gradine {

class Patches : public SpatialTiles {
 public:
  /// How the GEMM walks a patch: along each pixel's channels, or down one channel of all pixels.
  /// It may do the latter so `often` that a transposition pays, or `in_pairs` from `gather_pairs`.
  enum class Reads : std::uint8_t { along_channels, down_channels, often, in_pairs };

  /// A patch has room for `channels` channels of `x`, whose own channels are contiguous. Under a
  /// window of one tap that meets no padding, x may serve as its own patch, or the patch may be
  /// planes: a row of positions for each channel.
  Patches(const Window& window, const Spec& x, Index channels, Index most_pixels, Reads reads,
          Isa isa);

  /// The elements of scratch for one patch.
  Index size() const;
  /// From one channel to the next in a patch.
  Index channel_stride() const { return planes_ ? planes_->pitch() : 1; }

  /// The offsets in a patch, in row-major order, of the window's taps and of a box's positions.
  std::vector<Index> tap_offsets() const;
  const Index* positions(const SpatialTile& box) const {
    return planes_ ? planes_->positions() : positions_[box].data();
  }

  /// The patch of `channels` channels, of which `x` points at the first.
  template <class T>
  const T* gather(const T* x, const SpatialTile& box, Index channels, T* scratch) const {
    if (in_place_) return x + corner_of(box);
    copy(reinterpret_cast<const std::byte*>(x), box, channels,
         reinterpret_cast<std::byte*>(scratch));
    return scratch;
  }
  /// The patches of `x` and of `x + gap`, element by element side by side.
  const Bf16Pair* gather_pairs(const BFloat16* x, Index gap, const SpatialTile& box, Index channels,
                               Bf16Pair* scratch) const;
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
  void copy(const std::byte* x, const SpatialTile& box, Index channels, std::byte* patch) const;

  std::array<Axis, kSpatialAxes> axes_;
  Pixel strides_{};
  PixelOffsets positions_;
  std::optional<Planes> planes_;
  Pixel x_strides_;
  Index element_;
  bool in_pairs_;
  bool in_place_ = false;
  CopyKernels::Move* move_;
};

}  // namespace gradine
