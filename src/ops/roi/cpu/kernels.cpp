#include "ops/roi/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/roi/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

using roi::Footprint;
using roi::RoiKernels;
using roi::Tap;

/// The microkernels for slabs of `kVectors` vectors a pixel.
template <class T, int kVectors>
struct Slab {
  using Pixel = std::array<Vec<T>, kVectors>;
  static constexpr Index kChannels = kVectors * kLanes<T>;

  /// The pixel whose vector `v` is `vector(v)`.
  template <class Vector>
  static HWY_INLINE Pixel each(const Vector& vector) {
    Pixel pixel;
    unrolled<kVectors>([&](int v) GRADINE_INLINE { pixel[v] = vector(v); });
    return pixel;
  }

  static HWY_INLINE Pixel zero() {
    return each([](int) GRADINE_INLINE { return zeros<T>(); });
  }

  static HWY_INLINE Pixel read(const T* from) {
    return each([&](int v) GRADINE_INLINE { return load(from + v * kLanes<T>); });
  }

  static HWY_INLINE void write(const Pixel& pixel, T* to) {
    unrolled<kVectors>([&](int v) GRADINE_INLINE { store(pixel[v], to + v * kLanes<T>); });
  }

  static HWY_INLINE Pixel times(T weight, const Pixel& pixel) {
    return each([&](int v) GRADINE_INLINE { return splat(weight) * pixel[v]; });
  }

  static HWY_INLINE Pixel mul_add(T weight, const Pixel& pixel, const Pixel& sum) {
    return each([&](int v) GRADINE_INLINE { return hn::MulAdd(splat(weight), pixel[v], sum[v]); });
  }

  /// Sums the products lane by lane, in two chains.
  static HWY_INLINE Vec<T> dot(const Pixel& a, const Pixel& b) {
    std::array<Vec<T>, 2> chains;
    unrolled<kVectors>([&](int v) GRADINE_INLINE {
      chains[v % 2] = v < 2 ? a[v] * b[v] : hn::MulAdd(a[v], b[v], chains[v % 2]);
    });
    return kVectors == 1 ? chains[0] : chains[0] + chains[1];
  }

  static void gather(const T* x, Index width, const Footprint<T>& bin, T* y) {
    Pixel total = zero();
    for (const Tap<T>& row : bin.rows) {
      const T* const line = x + row.pixel * width * kChannels;
      Pixel sum = zero();
      for (const Tap<T>& column : bin.columns) {
        sum = mul_add(column.weight, read(line + column.pixel * kChannels), sum);
      }
      total = mul_add(row.weight, sum, total);
    }
    write(times(bin.scale, total), y);
  }

  static void scatter(const T* dy, const Footprint<T>& bin, T* dx, Index width) {
    const Pixel share = times(bin.scale, read(dy));
    const std::span<const Tap<T>> columns = bin.columns;
    for (const Tap<T>& row : bin.rows) {
      T* const line = dx + row.pixel * width * kChannels;
      const Pixel row_share = times(row.weight, share);
      for (const Tap<T>& column : columns) {
        T* const pixel = line + column.pixel * kChannels;
        write(mul_add(column.weight, row_share, read(pixel)), pixel);
      }
    }
  }

  static void slopes(const T* x, Index width, const Footprint<T>& bin, const T* dy, T* slopes) {
    const Pixel gradient = read(dy);
    Vec<T> across = zeros<T>();
    Vec<T> down = zeros<T>();
    for (const Tap<T>& row : bin.rows) {
      const T* const line = x + row.pixel * width * kChannels;
      Vec<T> level = zeros<T>();
      Vec<T> rise = zeros<T>();
      for (const Tap<T>& column : bin.columns) {
        const Vec<T> product = dot(gradient, read(line + column.pixel * kChannels));
        level = hn::MulAdd(splat(column.weight), product, level);
        rise = hn::MulAdd(splat(column.slope), product, rise);
      }
      across = hn::MulAdd(splat(row.weight), rise, across);
      down = hn::MulAdd(splat(row.slope), level, down);
    }
    slopes[0] = bin.scale * sum_of_lanes<T>(across);
    slopes[1] = bin.scale * sum_of_lanes<T>(down);
  }

  static void maximum(const T* x, Index width, const Footprint<T>& bin, T* y, Position<T>* argmax) {
    // Positions travel as the bits of a `T`, so that one mask selects both.
    const auto as_lanes = [](Index position) GRADINE_INLINE {
      return hn::BitCast(Tag<T>(), splat(static_cast<Position<T>>(position)));
    };
    const bool empty = bin.rows.empty() || bin.columns.empty();
    const Index first = empty ? -1 : bin.rows[0].pixel * width + bin.columns[0].pixel;
    Pixel best = empty ? zero() : read(x + first * kChannels);
    Pixel where = each([&](int) GRADINE_INLINE { return as_lanes(first); });
    for (const Tap<T>& row : bin.rows) {
      for (const Tap<T>& column : bin.columns) {
        const Index position = row.pixel * width + column.pixel;
        const Pixel pixel = read(x + position * kChannels);
        unrolled<kVectors>([&](int v) GRADINE_INLINE {
          const auto wins = hn::Or(hn::Gt(pixel[v], best[v]), hn::IsNaN(pixel[v]));
          best[v] = hn::IfThenElse(wins, pixel[v], best[v]);
          where[v] = hn::IfThenElse(wins, as_lanes(position), where[v]);
        });
      }
    }
    write(best, y);
    unrolled<kVectors>([&](int v) GRADINE_INLINE {
      store(hn::BitCast(Tag<Position<T>>(), where[v]), argmax + v * kLanes<T>);
    });
  }

  static constexpr typename RoiKernels<T>::Leaves kLeaves{gather, scatter, slopes, maximum};
};

template <class T>
void divide(const T* dy, const T* count, T* to, Index size) {
  for_vectors<T>(size, [&](Index i, Index lanes) GRADINE_INLINE {
    const Vec<T> divisor = load(count + i, lanes);
    store(hn::IfThenZeroElse(hn::Le(divisor, zeros<T>()), load(dy + i, lanes) / divisor), to + i,
          lanes);
  });
}

template <class T>
constexpr RoiKernels<T> kRoiKernels{.lanes = kLanes<T>,
                                    .microkernels = {Slab<T, 1>::kLeaves, Slab<T, 2>::kLeaves,
                                                     Slab<T, 3>::kLeaves, Slab<T, 4>::kLeaves},
                                    .divide = divide<T>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine::roi {
GRADINE_EXPORT_KERNELS(RoiKernels, kRoiKernels);
}  // namespace gradine::roi
#endif
