#include "ops/conv/cpu/winograd/kernels.h"

#include <numbers>

#include "cpu/gemm/microkernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/cpu/winograd/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/peak-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

/// The points are 0, a, -a, b, -b and infinity, where ab = 1.
constexpr double kB = std::numbers::sqrt2;
constexpr double kA = kB / 2;

template <class T, int kSize>
using PointVectors = std::array<Vec<T>, kSize>;

/// factor·x + y
template <class V>
HWY_INLINE V times_plus(double factor, V x, V y) {
  return hn::MulAdd(splat(static_cast<hn::TFromV<V>>(factor)), x, y);
}

/// Row j of Bᵀ is the polynomial that is 1 at point j and 0 at the others.
template <class T>
struct Interpolate {
  static constexpr int kIn = kWinogradSide;
  static constexpr int kOut = kWinogradSide;

  static HWY_INLINE PointVectors<T, kOut> apply(const PointVectors<T, kIn>& x) {
    PointVectors<T, kOut> v;
    v[0] = times_plus(-2.5, x[2], x[0] + x[4]);
    v[5] = times_plus(-2.5, x[3], x[1] + x[5]);
    const auto pair = [&](int at, double point, double other_squared, double norm) GRADINE_INLINE {
      const auto even = times_plus(-other_squared, x[2], x[4]) * splat(static_cast<T>(1 / norm));
      const auto odd = times_plus(-other_squared, x[1], x[3]);
      v[at] = times_plus(point / norm, odd, even);
      v[at + 1] = times_plus(-point / norm, odd, even);
    };
    pair(1, kA, 2, -1.5);
    pair(3, kB, 0.5, 6);
    return v;
  }
};

template <class T, int kSide>
struct Evaluate {
  static constexpr int kIn = kSide;
  static constexpr int kOut = kWinogradSide;

  static HWY_INLINE PointVectors<T, kOut> apply(const PointVectors<T, kIn>& x) {
    PointVectors<T, kOut> v;
    v[0] = x.front();
    v[5] = x.back();
    const auto pair = [&](int at, double point, double squared) GRADINE_INLINE {
      PointVectors<T, 2> even_odd{x[0], x[1]};
      unrolled<kSide - 2>([&](int k) GRADINE_INLINE {
        even_odd[k % 2] =
            times_plus(k < 2 ? squared : squared * squared, x[k + 2], even_odd[k % 2]);
      });
      v[at] = times_plus(point, even_odd[1], even_odd[0]);
      v[at + 1] = times_plus(-point, even_odd[1], even_odd[0]);
    };
    pair(1, kA, 0.5);
    pair(3, kB, 2);
    return v;
  }
};

template <class T, int kSide>
struct Project {
  static constexpr int kIn = kWinogradSide;
  static constexpr int kOut = kSide;

  static HWY_INLINE PointVectors<T, kOut> apply(const PointVectors<T, kIn>& v) {
    constexpr std::array kPowersOfA{1.0, kA, 0.5, kA / 2, 0.25};
    constexpr std::array kPowersOfB{1.0, kB, 2.0, kB * 2, 4.0};
    const PointVectors<T, 2> at_a{v[1] + v[2], v[1] - v[2]};
    const PointVectors<T, 2> at_b{v[3] + v[4], v[3] - v[4]};
    PointVectors<T, kOut> y;
    y[0] = v[0] + at_a[0] + at_b[0];
    unrolled<kSide - 1>([&](int i) GRADINE_INLINE {
      const int k = i + 1;
      const auto rest = k == kSide - 1 ? times_plus(kPowersOfA[k], at_a[k % 2], v[5])
                                       : splat(static_cast<T>(kPowersOfA[k])) * at_a[k % 2];
      y[k] = times_plus(kPowersOfB[k], at_b[k % 2], rest);
    });
    return y;
  }
};

/// Applies a transform of one axis down the columns of a tile, and then along its rows.
template <class T, class Axis, class Read, class Write>
HWY_INLINE void transform_tile(const Read& read, const Write& write) {
  std::array<PointVectors<T, Axis::kIn>, Axis::kOut> half;
  unrolled<Axis::kIn>([&](int j) GRADINE_INLINE {
    PointVectors<T, Axis::kIn> column;
    unrolled<Axis::kIn>([&](int i) GRADINE_INLINE { column[i] = read(i * Axis::kIn + j); });
    const auto result = Axis::apply(column);
    unrolled<Axis::kOut>([&](int i) GRADINE_INLINE { half[i][j] = result[i]; });
  });
  unrolled<Axis::kOut>([&](int i) GRADINE_INLINE {
    const auto row = Axis::apply(half[i]);
    unrolled<Axis::kOut>([&](int j) GRADINE_INLINE { write(i * Axis::kOut + j, row[j]); });
  });
}

/// Where a tile's pixels are, in row-major order.
template <class T, int kSide>
using Pixels = std::array<T*, std::size_t{kSide} * kSide>;

template <class T, int kSide>
HWY_INLINE Pixels<T, kSide> pixels_of(const Transform<T>& job, const WinogradTile& tile,
                                      T* outside) {
  Pixels<T, kSide> pixels;
  if ((tile.rows & tile.columns) == (1U << kSide) - 1) {
    for (int i = 0; i < kSide; ++i) {
      T* const row = job.pixels + (tile.offset + i * job.row_stride);
      unrolled<kSide>([&](int j)
                          GRADINE_INLINE { pixels[i * kSide + j] = row + j * job.column_stride; });
    }
    return pixels;
  }
  for (int i = 0; i < kSide; ++i) {
    const unsigned inside = (tile.rows >> i & 1U) != 0 ? tile.columns : 0;
    const Index row = tile.offset + i * job.row_stride;
    unrolled<kSide>([&](int j) GRADINE_INLINE {
      const bool is_inside = (inside >> j & 1U) != 0;
      pixels[i * kSide + j] = is_inside ? job.pixels + (row + j * job.column_stride) : outside;
    });
  }
  return pixels;
}

/// The last channels of a tile, where they do not fill a vector.
template <class T, int kSide>
struct Remainder {
  Remainder() {
    for (int i = 0; i < kSide * kSide; ++i) pixels[i] = &lanes[i * kLanes<T>];
  }

  std::array<T, kLanes<T> * kSide * kSide> lanes;
  Pixels<T, kSide> pixels;
};

template <class T>
HWY_INLINE T* points_of(const Transform<T>& job, Index tile, Index channel) {
  constexpr Index kPanel = gemm::panel_vectors(kRegisters) * kLanes<T>;
  return job.points + tile * job.layout.tile_stride + channel / kPanel * job.layout.panel_stride +
         channel % kPanel;
}

/// How far the pixels of a later tile lie from those of tile `t`.
template <class T>
HWY_INLINE Index bytes_ahead(const Transform<T>& job, Index t) {
  const Index later = std::min(t + 1, std::ssize(job.tiles) - 1);
  return (job.tiles[later].offset - job.tiles[t].offset) * Index{sizeof(T)};
}

template <class T, class Axis>
HWY_NOINLINE void vector_to_points(T* const* pixels, Index channel, Index ahead, T* points,
                                   Index stride, T* peaks) {
  auto peak = zeros<T>();
  transform_tile<T, Axis>(
      [&](int i) GRADINE_INLINE {
        prefetch(reinterpret_cast<std::uintptr_t>(pixels[i]) + ahead);
        const auto value = load(pixels[i] + channel);
        peak = peak_with(peak, value);
        return value;
      },
      [&](int, Vec<T> value) GRADINE_INLINE {
        store(value, points);
        points += stride;
      });
  // Under a condition, GCC would take the peak only here, and spill all the pixels until then.
  store(peak_with(load(peaks), peak), peaks);
}

template <class T, class Axis>
void to_points(const Transform<T>& job) {
  std::array<T, Transform<T>::kMostChannels> outside{};
  std::array<T, kLanes<T>> unwanted_peaks{};
  Remainder<T, Axis::kIn> remainder;
  for (Index t = 0; t < std::ssize(job.tiles); ++t) {
    const auto pixels = pixels_of<T, Axis::kIn>(job, job.tiles[t], outside.data());
    const Index ahead = bytes_ahead(job, t);
    for_vectors<T>(job.channels, [&](Index c, Index count) GRADINE_INLINE {
      T* const points = points_of(job, t, c);
      T* const peaks = job.peaks.data != nullptr ? job.peaks.at(t, c) : unwanted_peaks.data();
      if (count == kLanes<T>) {
        return vector_to_points<T, Axis>(pixels.data(), c, ahead + c * sizeof(T), points,
                                         job.layout.point_stride, peaks);
      }
      for (std::size_t i = 0; i < pixels.size(); ++i) {
        store(load(pixels[i] + c, count), remainder.pixels[i]);
      }
      vector_to_points<T, Axis>(remainder.pixels.data(), 0, 0, points, job.layout.point_stride,
                                peaks);
    });
  }
}

template <class T, int kSide>
HWY_NOINLINE void vector_to_pixels(const T* points, Index stride, Vec<T> bias, T* const* pixels,
                                   Index channel, Index ahead, T* peaks) {
  transform_tile<T, Project<T, kSide>>(
      [&](int i) GRADINE_INLINE { return load(points + i * stride); },
      [&](int i, Vec<T> value) GRADINE_INLINE {
        prefetch(reinterpret_cast<std::uintptr_t>(pixels[i]) + ahead);
        store(value + bias, pixels[i] + channel);
      });
  if (peaks == nullptr) return;
  // Opposite points hold the same terms with other signs, so one of each pair stands for both.
  constexpr std::array kMeasured{0, 1, 3, 5};
  auto peak = load(peaks);
  unrolled<16>([&](int k) GRADINE_INLINE {
    const Index point = kMeasured[k / 4] * kWinogradSide + kMeasured[k % 4];
    peak = peak_with(peak, load(points + point * stride));
  });
  store(peak, peaks);
}

template <class T, int kSide>
void to_pixels(const Transform<T>& job) {
  std::array<T, Transform<T>::kMostChannels> outside;
  Remainder<T, kSide> remainder;
  for (Index t = 0; t < std::ssize(job.tiles); ++t) {
    const auto pixels = pixels_of<T, kSide>(job, job.tiles[t], outside.data());
    const Index ahead = bytes_ahead(job, t);
    for_vectors<T>(job.channels, [&](Index c, Index count) GRADINE_INLINE {
      const T* const points = points_of(job, t, c);
      const auto bias = job.bias != nullptr ? load(job.bias + c, count) : zeros<T>();
      if (count == kLanes<T>) {
        return vector_to_pixels<T, kSide>(points, job.layout.point_stride, bias, pixels.data(), c,
                                          ahead + c * sizeof(T), job.peaks.at(t, c));
      }
      vector_to_pixels<T, kSide>(points, job.layout.point_stride, bias, remainder.pixels.data(), 0,
                                 0, job.peaks.at(t, c));
      for (std::size_t i = 0; i < pixels.size(); ++i) {
        store(load(remainder.pixels[i]), pixels[i] + c, count);
      }
    });
  }
}

template <class T>
constexpr WinogradKernels<T> kWinogradKernels{
    to_points<T, Interpolate<T>>,
    {nullptr, nullptr, to_points<T, Evaluate<T, 2>>, to_points<T, Evaluate<T, 3>>,
     to_points<T, Evaluate<T, 4>>, to_points<T, Evaluate<T, 5>>},
    {nullptr, nullptr, to_pixels<T, 2>, to_pixels<T, 3>, to_pixels<T, 4>, to_pixels<T, 5>}};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(WinogradKernels, kWinogradKernels);
}  // namespace gradine
#endif
