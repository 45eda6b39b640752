// Arithmetic on one pixel's channels, in registers.
#include "cpu/engines/scatter/kernels.h"
#include "cpu/simd/vector-inl.h"

#if defined(GRADINE_SCATTER_PIXEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADINE_SCATTER_PIXEL_INL_H
#undef GRADINE_SCATTER_PIXEL_INL_H
#else
#define GRADINE_SCATTER_PIXEL_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {

/// For pixels of `kVectors` vectors of `kSize` lanes each.
template <class T, int kVectors, Index kSize = kLanes<T>>
struct PixelFormat {
  using D = hn::CappedTag<T, kSize>;
  using V = hn::Vec<D>;
  using Pixel = std::array<V, kVectors>;
  static constexpr Index kChannels = kVectors * kSize;

  /// The pixel whose vector `v` is `vector(v)`.
  template <class Vector>
  static HWY_INLINE Pixel each(const Vector& vector) {
    Pixel pixel;
    unrolled<kVectors>([&](int v) GRADINE_INLINE { pixel[v] = vector(v); });
    return pixel;
  }

  static HWY_INLINE Pixel zero() {
    return each([](int) GRADINE_INLINE { return hn::Zero(D()); });
  }

  static HWY_INLINE Pixel read(const T* from) {
    return each([&](int v) GRADINE_INLINE { return hn::LoadU(D(), from + v * kSize); });
  }

  static HWY_INLINE void write(const Pixel& pixel, T* to) {
    unrolled<kVectors>([&](int v) GRADINE_INLINE { hn::StoreU(pixel[v], D(), to + v * kSize); });
  }

  static HWY_INLINE Pixel plus(const Pixel& a, const Pixel& b) {
    return each([&](int v) GRADINE_INLINE { return a[v] + b[v]; });
  }

  static HWY_INLINE Pixel times(T weight, const Pixel& pixel) {
    return each([&](int v) GRADINE_INLINE { return hn::Set(D(), weight) * pixel[v]; });
  }

  static HWY_INLINE Pixel mul_add(T weight, const Pixel& pixel, const Pixel& sum) {
    return each([&](int v)
                    GRADINE_INLINE { return hn::MulAdd(hn::Set(D(), weight), pixel[v], sum[v]); });
  }

  /// Sums the products lane by lane, in two chains.
  static HWY_INLINE V dot(const Pixel& a, const Pixel& b) {
    std::array<V, 2> chains;
    unrolled<kVectors>([&](int v) GRADINE_INLINE {
      chains[v % 2] = v < 2 ? a[v] * b[v] : hn::MulAdd(a[v], b[v], chains[v % 2]);
    });
    return kVectors == 1 ? chains[0] : chains[0] + chains[1];
  }
};

/// For pixels that are the first `count` lanes of one vector.
template <class T>
struct PartialFormat : PixelFormat<T, 1> {
  using Pixel = typename PixelFormat<T, 1>::Pixel;

  HWY_INLINE Pixel read(const T* from) const { return {load(from, count % kLanes<T>)}; }
  HWY_INLINE void write(const Pixel& pixel, T* to) const { store(pixel[0], to, count % kLanes<T>); }

  std::uint8_t count;
};

}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
