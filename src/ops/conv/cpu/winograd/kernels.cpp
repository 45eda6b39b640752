#include "ops/conv/cpu/winograd/kernels.h"

#include <numbers>

#include "cpu/gemm/microkernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/cpu/winograd/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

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
  /// The points whose peak is taken. Opposite points hold the same terms with other signs, so one
  /// of each pair stands for both.
  static constexpr std::array kMeasured{0, 1, 3, 5};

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

/// Bᵀ for two taps, on the points 0, 1, -1, 2 and infinity.
template <class T>
struct InterpolatePair {
  static constexpr int kIn = kPhaseSide + 1;
  static constexpr int kOut = kIn;

  static HWY_INLINE PointVectors<T, kOut> apply(const PointVectors<T, kIn>& x) {
    const auto half = splat(T{0.5});
    const auto odd = x[3] - x[1];
    const auto sixth = odd * splat(T{1} / 6);
    return {hn::MulAdd(half, odd, x[0] - x[2]), half * (x[1] + x[2] - odd),
            hn::MulSub(half, x[2] - x[1], sixth), sixth, times_plus(-2, odd, x[4] - x[2])};
  }
};

/// E on those points, for a tile of dy.
template <class T>
struct EvaluatePair {
  static constexpr int kIn = kPhaseSide;
  static constexpr int kOut = kPhaseSide + 1;

  static HWY_INLINE PointVectors<T, kOut> apply(const PointVectors<T, kIn>& x) {
    const auto even = x[0] + x[2];
    const auto odd = x[1] + x[3];
    return {x[0], even + odd, even - odd,
            times_plus(2, times_plus(4, x[3], x[1]), times_plus(4, x[2], x[0])), x[3]};
  }
};

template <class T>
struct ProjectPair {
  static constexpr int kIn = kPhaseSide + 1;
  static constexpr int kOut = kPhaseSide;

  static HWY_INLINE PointVectors<T, kOut> apply(const PointVectors<T, kIn>& v) {
    const auto even = v[1] + v[2];
    const auto odd = v[1] - v[2];
    return {v[0] + even + v[3], times_plus(2, v[3], odd), times_plus(4, v[3], even),
            times_plus(8, v[3], odd + v[4])};
  }
};

/// Under a single tap, the pixels are the points.
template <class T>
struct Identity {
  static constexpr int kIn = kPhaseSide;
  static constexpr int kOut = kPhaseSide;

  static HWY_INLINE PointVectors<T, kOut> apply(const PointVectors<T, kIn>& x) { return x; }
};

/// E for three taps at stride 2: the five points of the outer two, and then the middle one.
template <class T>
struct EvaluateStrided {
  static constexpr int kIn = 3;
  static constexpr int kOut = kWinogradSide;

  static HWY_INLINE PointVectors<T, kOut> apply(const PointVectors<T, kIn>& w) {
    return {w[0], w[0] + w[2], w[0] - w[2], times_plus(2, w[2], w[0]), w[2], w[1]};
  }
};

template <class T>
struct ProjectStrided {
  static constexpr int kIn = kWinogradSide;
  static constexpr int kOut = 3;
  static constexpr std::array kMeasured{0, 1, 3, 4, 5};

  static HWY_INLINE PointVectors<T, kOut> apply(const PointVectors<T, kIn>& v) {
    return {v[0] + (v[1] + v[2]) + v[3], v[5], times_plus(2, v[3], v[1] - v[2] + v[4])};
  }
};

/// As `unrolled`. Plain scalars spend their time in the products, so they keep the shorter code.
template <class T, int kCount, class Body>
HWY_INLINE void for_lines(const Body& body) {
  if constexpr (kLanes<T> > 1) {
    unrolled<kCount>(body);
  } else {
    for (int i = 0; i < kCount; ++i) body(i);
  }
}

/// Applies one transform down the columns of a tile, and then another along its rows.
template <class T, class Down, class Along, class Read, class Write>
HWY_INLINE void transform_tile(const Read& read, const Write& write) {
  std::array<PointVectors<T, Along::kIn>, Down::kOut> half;
  for_lines<T, Along::kIn>([&](int j) GRADINE_INLINE {
    PointVectors<T, Down::kIn> column;
    unrolled<Down::kIn>([&](int i) GRADINE_INLINE { column[i] = read(i * Along::kIn + j); });
    const auto result = Down::apply(column);
    unrolled<Down::kOut>([&](int i) GRADINE_INLINE { half[i][j] = result[i]; });
  });
  for_lines<T, Down::kOut>([&](int i) GRADINE_INLINE {
    const auto row = Along::apply(half[i]);
    unrolled<Along::kOut>([&](int j) GRADINE_INLINE { write(i * Along::kOut + j, row[j]); });
  });
}

/// Where a tile's pixels are, in row-major order.
template <class T, int kCount>
using Pixels = std::array<T*, kCount>;

template <class T, int kRows, int kColumns>
HWY_INLINE auto pixels_of(const Transform<T>& job, const WinogradTile& tile, T* outside) {
  Pixels<T, kRows * kColumns> pixels;
  if (kLanes<T> > 1 && tile.rows == (1U << kRows) - 1 && tile.columns == (1U << kColumns) - 1) {
    for (int i = 0; i < kRows; ++i) {
      T* const row = job.pixels + (tile.offset + i * job.row_stride);
      unrolled<kColumns>(
          [&](int j) GRADINE_INLINE { pixels[i * kColumns + j] = row + j * job.column_stride; });
    }
    return pixels;
  }
  for (int i = 0; i < kRows; ++i) {
    const unsigned inside = (tile.rows >> i & 1U) != 0 ? tile.columns : 0;
    const Index row = tile.offset + i * job.row_stride;
    unrolled<kColumns>([&](int j) GRADINE_INLINE {
      const bool is_inside = (inside >> j & 1U) != 0;
      pixels[i * kColumns + j] = is_inside ? job.pixels + (row + j * job.column_stride) : outside;
    });
  }
  return pixels;
}

/// The last channels of a tile, where they do not fill a vector.
template <class T, int kCount>
struct Remainder {
  Remainder() {
    for (int i = 0; i < kCount; ++i) pixels[i] = &lanes[i * kLanes<T>];
  }

  HWY_INLINE void read(const Pixels<T, kCount>& from, Index channel, Index count) {
    for (int i = 0; i < kCount; ++i) store(load(from[i] + channel, count), pixels[i]);
  }

  std::array<T, kLanes<T> * kCount> lanes;
  Pixels<T, kCount> pixels;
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
  const Index later = std::min<Index>(t + 1, std::ssize(job.tiles) - 1);
  return (job.tiles[later].offset - job.tiles[t].offset) * Index{sizeof(T)};
}

/// Plain scalars would ask for a line once for each of its elements.
template <class T>
HWY_INLINE void fetch_ahead([[maybe_unused]] const T* pixel, [[maybe_unused]] Index bytes) {
  if constexpr (kLanes<T> > 1) prefetch(reinterpret_cast<std::uintptr_t>(pixel) + bytes);
}

template <class T, class Down, class Along>
HWY_NOINLINE void vector_to_points(T* const* pixels, Index channel, Index ahead, T* points,
                                   Index stride, T* peaks) {
  auto peak = zeros<T>();
  transform_tile<T, Down, Along>(
      [&](int i) GRADINE_INLINE {
        fetch_ahead(pixels[i], ahead);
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

template <class T>
using VectorToPoints = void(T* const*, Index, Index, T*, Index, T*);

/// Transforms of one size of tile share this loop.
template <class T, int kRows, int kColumns>
HWY_NOINLINE void tiles_to_points(const Transform<T>& job, VectorToPoints<T>* transform) {
  std::array<T, Transform<T>::kMostChannels> outside{};
  std::array<T, kLanes<T>> unwanted_peaks{};
  Remainder<T, kRows * kColumns> remainder;
  for (Index t = 0; t < std::ssize(job.tiles); ++t) {
    const auto pixels = pixels_of<T, kRows, kColumns>(job, job.tiles[t], outside.data());
    const Index ahead = bytes_ahead(job, t);
    for_vectors<T>(job.channels, [&](Index c, Index count) GRADINE_INLINE {
      T* const points = points_of(job, t, c);
      T* const peaks = job.peaks.data != nullptr ? job.peaks.at(t, c) : unwanted_peaks.data();
      if (count == kLanes<T>) {
        return transform(pixels.data(), c, ahead + c * sizeof(T), points, job.layout.point_stride,
                         peaks);
      }
      remainder.read(pixels, c, count);
      transform(remainder.pixels.data(), 0, 0, points, job.layout.point_stride, peaks);
    });
  }
}

template <class T, class Down, class Along = Down>
void to_points(const Transform<T>& job) {
  tiles_to_points<T, Down::kIn, Along::kIn>(job, vector_to_points<T, Down, Along>);
}

template <class T, class Down, class Along, bool kAccumulates>
HWY_NOINLINE void vector_to_pixels(const T* points, Index stride, Vec<T> bias, T* const* pixels,
                                   Index channel, Index ahead, [[maybe_unused]] T* peaks) {
  transform_tile<T, Down, Along>([&](int i) GRADINE_INLINE { return load(points + i * stride); },
                                 [&](int i, Vec<T> value) GRADINE_INLINE {
                                   fetch_ahead(pixels[i], ahead);
                                   store(value + (kAccumulates ? load(pixels[i] + channel) : bias),
                                         pixels[i] + channel);
                                 });
  if constexpr (requires { Down::kMeasured; }) {
    if (peaks == nullptr) return;
    constexpr int kCount = Down::kMeasured.size();
    auto peak = load(peaks);
    unrolled<kCount * kCount>([&](int k) GRADINE_INLINE {
      const Index point = Down::kMeasured[k / kCount] * kWinogradSide + Down::kMeasured[k % kCount];
      peak = peak_with(peak, load(points + point * stride));
    });
    store(peak, peaks);
  }
}

template <class T>
using VectorToPixels = void(const T*, Index, Vec<T>, T* const*, Index, Index, T*);

template <class T, int kSide>
HWY_NOINLINE void tiles_to_pixels(const Transform<T>& job, VectorToPixels<T>* transform) {
  std::array<T, Transform<T>::kMostChannels> outside;
  if (job.accumulates) outside.fill(0);
  Remainder<T, kSide * kSide> remainder;
  for (Index t = 0; t < std::ssize(job.tiles); ++t) {
    const auto pixels = pixels_of<T, kSide, kSide>(job, job.tiles[t], outside.data());
    const Index ahead = bytes_ahead(job, t);
    for_vectors<T>(job.channels, [&](Index c, Index count) GRADINE_INLINE {
      const T* const points = points_of(job, t, c);
      const auto bias = job.bias != nullptr ? load(job.bias + c, count) : zeros<T>();
      if (count == kLanes<T>) {
        return transform(points, job.layout.point_stride, bias, pixels.data(), c,
                         ahead + c * sizeof(T), job.peaks.at(t, c));
      }
      if (job.accumulates) remainder.read(pixels, c, count);
      transform(points, job.layout.point_stride, bias, remainder.pixels.data(), 0, 0,
                job.peaks.at(t, c));
      for (std::size_t i = 0; i < pixels.size(); ++i) {
        store(load(remainder.pixels[i]), pixels[i] + c, count);
      }
    });
  }
}

template <class T, class Down, class Along = Down>
void to_pixels(const Transform<T>& job) {
  constexpr bool kMayAccumulate = std::is_same_v<Along, Identity<T>>;
  tiles_to_pixels<T, Down::kOut>(job, job.accumulates
                                          ? vector_to_pixels<T, Down, Along, kMayAccumulate>
                                          : vector_to_pixels<T, Down, Along, false>);
}

template <class T, int kTaps, int kOutputs = kWinogradSide + 1 - kTaps>
constexpr typename WinogradKernels<T>::ForData kForData{to_points<T, Interpolate<T>>,
                                                        to_points<T, Evaluate<T, kOutputs>>,
                                                        to_pixels<T, Project<T, kOutputs>>};

template <class T, int kTaps>
constexpr typename WinogradKernels<T>::ForWeights kForWeights{to_points<T, Evaluate<T, kTaps>>,
                                                              to_pixels<T, Project<T, kTaps>>};

template <class T>
constexpr WinogradKernels<T> winograd_kernels() {
  WinogradKernels<T> kernels{
      .data = {kForData<T, 2>, kForData<T, 3>, kForData<T, 4>, kForData<T, 5>},
      .weights = {kForWeights<T, 2>, kForWeights<T, 3>, kForWeights<T, 4>, kForWeights<T, 5>}};
  if constexpr (std::is_same_v<T, float>) {
    using One = Identity<T>;
    kernels.phases = {{{to_points<T, One>, to_points<T, One>, to_pixels<T, One>},
                       {to_points<T, InterpolatePair<T>, One>, to_points<T, EvaluatePair<T>, One>,
                        to_pixels<T, ProjectPair<T>, One>},
                       {to_points<T, InterpolatePair<T>>, to_points<T, EvaluatePair<T>>,
                        to_pixels<T, ProjectPair<T>>}}};
    kernels.strided_weights = {to_points<T, EvaluateStrided<T>>, to_pixels<T, ProjectStrided<T>>};
  }
  return kernels;
}

template <class T>
constexpr WinogradKernels<T> kWinogradKernels = winograd_kernels<T>();

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(WinogradKernels, kWinogradKernels);
}  // namespace gradine
#endif
