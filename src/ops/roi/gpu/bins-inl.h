// How the region kernels walk a bin.
#pragma once

#include "ops/common/gpu/corners-inl.h"
#include "ops/roi/gpu/kernels.h"

namespace gradine::gpu {

using roi::Method;

/// A bin's coordinates, from its number.
struct BinPlace {
  constexpr BinPlace(const RoiGrid& grid, Index number)
      : box(number),
        j(grid.bins_across.peel(box)),
        i(grid.bins_down.peel(box)),
        label(grid.classes.peel(box)) {}

  /// Of the first channel of its class, in y.
  constexpr Index pooled(const RoiGrid& grid) const {
    const roi::Pooling& pooling = grid.pooling;
    return ((box * pooling.down.bins + i) * pooling.across.bins + j) * pooling.channels +
           label * grid.class_channels;
  }

  /// The same at the first pixel of x.
  constexpr Index plane(const RoiGrid& grid, Index image) const {
    const roi::Pooling& pooling = grid.pooling;
    const Index group = grid.bins_down.quotient(i * pooling.down.groups) * pooling.across.groups +
                        grid.bins_across.quotient(j * pooling.across.groups);
    return (image * pooling.groups() + group) * pooling.pixels() * pooling.channels +
           label * grid.class_channels;
  }

  Index box;
  Index j;
  Index i;
  Index label;
};

constexpr bool takes_whole_pixels(Method method) {
  return method == Method::average || method == Method::maximum;
}

/// Pixels along an axis and samples along a bin fit in 32 bits.
template <class T>
using PixelPair = Neighbours<T, int>;

/// The samples of an inverted box run backwards.
template <class T>
constexpr T ascending(const roi::Samples<T, std::int32_t>& samples, int number) {
  return samples[samples.length < 0 ? samples.count - 1 - number : number];
}

template <class T>
GRADINE_DEVICE PixelPair<T> neighbours_of(Method method, const BinLine<T>& line, Index sample,
                                          Index extent) {
  const auto number = static_cast<int>(sample);
  const auto size = static_cast<int>(extent);
  if (takes_whole_pixels(method)) return {number, number, 1, 0, 0, 0, true};
  const T position = ascending(line.samples, number);
  return method == Method::corners ? floor_and_ceiling<T, int>(position, size)
                                   : clamped_neighbours<T, int>(position, size);
}

/// Calls `visit(down, across)` with the neighbours of each sample that counts.
template <class T, class Visit>
GRADINE_DEVICE void for_each_position(const roi::Pooling& pooling, const TracedBin<T>& bin,
                                      const Visit& visit) {
#pragma unroll 1
  for (int a = bin.down.begin; a < bin.down.end; ++a) {
    const PixelPair<T> v = neighbours_of(pooling.method, bin.down, a, pooling.down.size);
#pragma unroll 1
    for (int b = bin.across.begin; b < bin.across.end; ++b) {
      visit(v, neighbours_of(pooling.method, bin.across, b, pooling.across.size));
    }
  }
}

/// Calls `visit(corners)` for each of those. `plane` is the float4's place at pixel 0.
template <class T, class Visit>
GRADINE_DEVICE void for_each_sample(const roi::Pooling& pooling, const TracedBin<T>& bin,
                                    const Reals<T>& x, Index plane, int count, const Visit& visit) {
  const auto width = static_cast<int>(pooling.across.size);
  for_each_position(pooling, bin, [&](const PixelPair<T>& v, const PixelPair<T>& u) {
    visit(Corners<T, int>(x, plane, count, width, pooling.channels, v, u));
  });
}

KernelTable roi_backward_kernels();

}  // namespace gradine::gpu
