// Bilinear sampling on a GPU.
#pragma once

#include "gpu/kernels/kernel-inl.h"
#include "ops/common/sampling.h"

namespace gradine::gpu {

template <class T>
GRADINE_DEVICE T blend(T low_weight, T low, T high_weight, T high) {
  return std::fma(low_weight, low, high_weight * high);
}

/// The four pixels of a sample, for a float4 of channels of a channels-last image.
template <class T, class Pixel = Index>
class Corners {
 public:
  /// `plane` is the float4's place at pixel 0, and `count` its size.
  GRADINE_DEVICE Corners(const Reals<T>& x, Index plane, int count, Pixel width, Index channels,
                         const Neighbours<T, Pixel>& down, const Neighbours<T, Pixel>& across)
      : v_(down), u_(across) {
    // The high neighbour is the low one or the next.
    const Index first = plane + (Index{v_.low} * width + u_.low) * channels;
    const Index right = u_.high == u_.low ? 0 : channels;
    const Index below = v_.high == v_.low ? first : first + width * channels;
    pixels_ = load_float4s<4>(x, {first, first + right, below, below + right}, count);
  }

  GRADINE_DEVICE T value(int c) const {
    return mix(c, v_.low_weight, v_.high_weight, u_.low_weight, u_.high_weight);
  }
  GRADINE_DEVICE T slope_across(int c) const {
    return mix(c, v_.low_weight, v_.high_weight, u_.low_slope, u_.high_slope);
  }
  GRADINE_DEVICE T slope_down(int c) const {
    return mix(c, v_.low_slope, v_.high_slope, u_.low_weight, u_.high_weight);
  }

 private:
  GRADINE_DEVICE T mix(int c, T up, T down, T left, T right) const {
    return blend(up, blend(left, pixels_[0][c], right, pixels_[1][c]), down,
                 blend(left, pixels_[2][c], right, pixels_[3][c]));
  }

  Neighbours<T, Pixel> v_;
  Neighbours<T, Pixel> u_;
  std::array<Float4<T>, 4> pixels_;
};

}  // namespace gradine::gpu
