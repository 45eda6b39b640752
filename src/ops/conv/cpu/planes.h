// A box of pixels, transposed into one row for each channel.
//
// A tile of the weight gradient goes down a few channels of all pixels. Channels-last, that takes a
// cache line at each step, and more of them than L1 keeps until the next tile.
#pragma once

#include "cpu/engines/copy_kernels.h"
#include "cpu/gemm/gemm.h"
#include "ops/conv/cpu/boxes.h"

namespace gradine {

class Planes {
 public:
  /// The pixels lie `steps` elements apart, and each element has `element` bytes.
  Planes(const SpatialTiles& boxes, Pixel steps, Index channels, Index element, Isa isa)
      : element_(element),
        positions_(multiples(boxes.largest().pixels(), 1)),
        transpose_(CopyKernels::get(isa).transpose) {
    // An odd number of lines spreads the rows over all the cache's sets.
    const Index line = kCacheLine / element;
    pitch_ = (ceil_div(std::ssize(positions_), line) | 1) * line;
    row_bytes_ = multiples(channels, pitch_ * element);
    for (Index& step : steps) step *= element;
    pixel_bytes_ = PixelOffsets(boxes, steps);
  }

  /// The elements of a row, and of all.
  Index pitch() const { return pitch_; }
  Index size() const { return pitch_ * std::ssize(row_bytes_); }
  /// The offsets of any box's pixels in a row.
  const Index* positions() const { return positions_.data(); }

  /// `from` points at the box's first pixel.
  void copy(const std::byte* from, const SpatialTile& box, Index channels, std::byte* to) const {
    transpose_({from, pixel_bytes_[box].data()}, {to, row_bytes_.data()}, channels, box.pixels(),
               element_);
  }

 private:
  Index element_;
  Index pitch_ = 0;
  std::vector<Index> positions_;
  std::vector<Index> row_bytes_;
  PixelOffsets pixel_bytes_;
  decltype(CopyKernels::transpose) transpose_;
};

}  // namespace gradine
