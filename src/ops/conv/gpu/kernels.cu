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
GRADINE_DEVICE void add_products(Quad<Sum<T>>& sums, const Quad<T>& a, const Quad<T>& b) {
  for (int c = 0; c < kQuad; ++c) sums[c].add(a[c] * b[c]);
}

}  // namespace

template <class T>
GRADINE_DEVICE void Unfold<T>::operator()(const Thread& thread) const {
  Index row = thread.global();
  const Index channel = quads.peel(row) * kQuad;
  const Index place = row;
  const Index tap = taps.peel(row);
  const Index group = groups.peel(row);
  if (row >= rows) return;
  const Index pixel = Receptor(geometry, first_row + row).source(coordinates_of(geometry, tap));
  const int count = quad_size(channel, channels);
  const Index from = (pixel * groups.value() + group) * channels + channel;
  store_quad(columns, place * channels + channel, count,
             pixel < 0 ? Quad<T>{} : load_quad(source, from, count));
}

template <class T>
GRADINE_DEVICE void DepthwiseFilter<T>::operator()(const Thread& thread) const {
  Index pixel = thread.global();
  const Index channel = quads.peel(pixel) * kQuad;
  if (pixel >= geometry.pixels) return;
  const int count = quad_size(channel, channels);
  const Receptor receptor(geometry, pixel);
  Quad<Sum<T>> sums;
  if (bias) add_products(sums, load_quad(bias, channel, count), {1, 1, 1, 1});
  Coordinates at{};
  for (Index tap = 0; tap < geometry.taps; ++tap, next_tap(geometry, at)) {
    const Index from = receptor.source(at);
    if (from < 0) continue;
    add_products(sums, load_quad(source, from * channels + channel, count),
                 load_quad(weights, tap * channels + channel, count));
  }
  store_quad(target, pixel * channels + channel, count, values_of(sums));
}

template <class T>
GRADINE_DEVICE void DepthwiseWeightSums<T>::operator()(const Thread& thread) const {
  Index share = thread.global();
  const Index channel = quads.peel(share) * kQuad;
  const Index place = share;
  const Coordinates tap = coordinates_of(geometry, taps.peel(share));
  const Index first = share * share_pixels;
  if (first >= geometry.pixels) return;
  const int count = quad_size(channel, channels);
  Quad<Sum<T>> own;
  for (Index pixel = first; pixel < std::min(first + share_pixels, geometry.pixels); ++pixel) {
    const Index from = Receptor(geometry, pixel).source(tap);
    if (from < 0) continue;
    add_products(own, load_quad(x, from * channels + channel, count),
                 load_quad(dy, pixel * channels + channel, count));
  }
  store_quad(sums, place * channels + channel, count, values_of(own));
}

KernelTable conv_kernels() { return real_kernels<Unfold, DepthwiseFilter, DepthwiseWeightSums>(); }

}  // namespace gradine::gpu
