#include "ops/conv/gpu/kernels.h"

#include "gpu/kernels/kernel-inl.h"

namespace gradine::gpu {
namespace {

using Coordinates = std::array<Index, 3>;

/// A pixel of the target, and the source's pixels that its taps read.
class Receptor {
 public:
  constexpr Receptor(const TapGeometry& geometry, Index pixel)
      : geometry_(geometry), image_(pixel) {
    for (int i = 0; i < 3; ++i) {
      const TapGeometry::Axis& axis = geometry.axes[i];
      if (i < geometry.rank) start_[i] = axis.target.peel(image_) * axis.scale + axis.shift;
    }
  }

  /// Among all images' pixels, or -1.
  constexpr Index source(const Coordinates& tap) const {
    Index pixel = image_;
    for (int i = 2; i >= 0; --i) {
      if (i >= geometry_.rank) continue;
      const TapGeometry::Axis& axis = geometry_.axes[i];
      Index index = start_[i] + tap[i] * axis.dilation;
      if (index < 0 || (axis.divisor.value() > 1 && axis.divisor.peel(index) != 0)) return -1;
      if (index >= axis.source) return -1;
      pixel = pixel * axis.source + index;
    }
    return pixel;
  }

 private:
  const TapGeometry& geometry_;
  Index image_;
  Coordinates start_{};
};

constexpr Coordinates coordinates_of(const TapGeometry& geometry, Index tap) {
  Coordinates coordinates{};
  for (int i = 0; i < 3; ++i) {
    if (i < geometry.rank) coordinates[i] = geometry.axes[i].kernel.peel(tap);
  }
  return coordinates;
}

constexpr void next_tap(const TapGeometry& geometry, Coordinates& tap) {
  if (++tap[0] < geometry.axes[0].kernel.value()) return;
  tap[0] = 0;
  if (++tap[1] < geometry.axes[1].kernel.value()) return;
  tap[1] = 0;
  ++tap[2];
}

template <class T>
GRADINE_DEVICE void add_products(Float4<Sum<T>>& sums, const Float4<T>& a, const Float4<T>& b) {
  for (int c = 0; c < kFloat4Size; ++c) sums[c].add(a[c] * b[c]);
}

}  // namespace

template <class T>
GRADINE_DEVICE void Im2col<T>::operator()(const Thread& thread) const {
  Index row = thread.global();
  const Index channel = geometry.float4s.peel(row) * kFloat4Size;
  const Index place = row;
  const Index tap = geometry.taps.peel(row);
  const Index group = groups.peel(row);
  if (row >= rows) return;
  const Index pixel = Receptor(geometry, first_row + row).source(coordinates_of(geometry, tap));
  const Index channels = geometry.channels;
  const int count = float4_count(channel, channels);
  const Index from = (pixel * groups.value() + group) * channels + channel;
  store_float4(columns, place * channels + channel, count,
               pixel < 0 ? Float4<T>{} : load_float4(source, from, count));
}

template <class T>
GRADINE_DEVICE void DepthwiseFilter<T>::operator()(const Thread& thread) const {
  Index pixel = thread.global();
  const Index channel = geometry.float4s.peel(pixel) * kFloat4Size;
  if (pixel >= geometry.pixels) return;
  const Index channels = geometry.channels;
  const int count = float4_count(channel, channels);
  const Receptor receptor(geometry, pixel);
  Float4<Sum<T>> sums;
  if (bias) add_products(sums, load_float4(bias, channel, count), {1, 1, 1, 1});
  Coordinates at{};
  for (Index tap = 0; tap < geometry.taps.value(); ++tap, next_tap(geometry, at)) {
    const Index from = receptor.source(at);
    if (from < 0) continue;
    add_products(sums, load_float4(source, from * channels + channel, count),
                 load_float4(weights, tap * channels + channel, count));
  }
  store_float4(target, pixel * channels + channel, count, values_of(sums));
}

template <class T>
GRADINE_DEVICE void DepthwiseWeightSums<T>::operator()(const Thread& thread) const {
  Index split = thread.global();
  const Index channel = geometry.float4s.peel(split) * kFloat4Size;
  const Index place = split;
  const Coordinates tap = coordinates_of(geometry, geometry.taps.peel(split));
  const Index first = split * split_pixels;
  if (first >= geometry.pixels) return;
  const Index channels = geometry.channels;
  const int count = float4_count(channel, channels);
  Float4<Sum<T>> own;
  for (Index pixel = first; pixel < std::min(first + split_pixels, geometry.pixels); ++pixel) {
    const Index from = Receptor(geometry, pixel).source(tap);
    if (from < 0) continue;
    add_products(own, load_float4(x, from * channels + channel, count),
                 load_float4(dy, pixel * channels + channel, count));
  }
  store_float4(sums, place * channels + channel, count, values_of(own));
}

KernelTable conv_kernels() { return real_kernels<Im2col, DepthwiseFilter, DepthwiseWeightSums>(); }

}  // namespace gradine::gpu
