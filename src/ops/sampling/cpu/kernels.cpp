#include "ops/sampling/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/sampling/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

using namespace sampling;

/// The `kTaps` taps of a vector of points along one axis. It follows `PointRule` step by step.
template <class T, int kTaps>
struct AxisTaps {
  using V = Vec<T>;
  using Integers = hn::Rebind<std::int32_t, Tag<T>>;

  static HWY_INLINE V number(double value) { return splat(static_cast<T>(value)); }

  /// These keep a NaN.
  static HWY_INLINE V at_least(V v, V low) { return hn::IfThenElse(hn::Lt(v, low), low, v); }
  static HWY_INLINE V clamped(V v, V low, V high) {
    return hn::IfThenElse(hn::Gt(v, high), high, at_least(v, low));
  }

  HWY_INLINE AxisTaps(const PointRule& given, V coordinate, V extent)
      : rule(given), last(extent - number(1)), span(rule.align_corners ? last : extent) {
    lever = rule.from_zero ? extent : span * number(0.5);
    position = (rule.from_zero ? coordinate : coordinate + number(1)) * lever + number(rule.edge());
    if (rule.padding == GridPadding::reflection) position = reflected(position, lever);
    if (rule.padding == GridPadding::zeros || kTaps == 4) {
      position = clamped(position, number(-kMargin), last + number(kMargin));
    } else {
      lever =
          hn::IfThenZeroElse(hn::Or(hn::Le(position, zeros<T>()), hn::Ge(position, last)), lever);
      position = clamped(position, zeros<T>(), last);
    }
    base = kTaps == 1 ? hn::Round(position) : hn::Floor(position);
  }

  /// Negates `sign` where the result is mirrored.
  HWY_INLINE V reflected(V at, V& sign) const {
    const V period = hn::Max(span + span, number(1));
    const V from_edge = at - number(rule.edge());
    const V forth = hn::Abs(from_edge) - hn::Floor(hn::Abs(from_edge) / period) * period;
    const auto is_mirrored = hn::Gt(forth, period - forth);
    sign = hn::IfThenElse(hn::Xor(is_mirrored, hn::Lt(from_edge, zeros<T>())), hn::Neg(sign), sign);
    return at_least(hn::IfThenElse(is_mirrored, period - forth, forth), zeros<T>()) +
           number(rule.edge());
  }

  /// `kOutside` beyond the image, and for a NaN.
  HWY_INLINE auto pixel(int k) const {
    V tap = base + number(kTaps == 4 ? k - 1 : k);
    if (kTaps == 4 && rule.padding != GridPadding::zeros) {
      V unused = tap;
      if (rule.padding == GridPadding::reflection) tap = reflected(tap, unused);
      tap = clamped(tap, zeros<T>(), last);
    }
    tap =
        hn::IfThenElse(hn::And(hn::Ge(tap, zeros<T>()), hn::Le(tap, last)), tap, number(kOutside));
    return whole(tap);
  }

  static HWY_INLINE auto whole(V v) {
    if constexpr (sizeof(T) == 4) {
      return hn::ConvertTo(Integers(), v);
    } else {
      return hn::DemoteTo(Integers(), v);
    }
  }

  /// 0, or NaN if the position is.
  HWY_INLINE V poison() const { return position * zeros<T>(); }

  HWY_INLINE V weight(int k) const {
    const V t = position - base;
    if (kTaps == 1) return number(1) + poison();
    const V u = k < kTaps / 2 ? t : number(1) - t;
    if (kTaps == 2) return k == 0 ? number(1) - t : t;
    // Keys's cubic at the distances u and 1 + u.
    if (k == 1 || k == 2) return (number(kCubic + 2) * u - number(kCubic + 3)) * u * u + number(1);
    return number(kCubic) * u * (number(1) - u) * (number(1) - u);
  }

  /// The derivative of the weight in the position.
  HWY_INLINE V slope(int k) const {
    if (kTaps == 2) return number(k == 0 ? -1 : 1);
    const V u = k < 2 ? position - base : number(1) - (position - base);
    const V rise = k == 1 || k == 2
                       ? (number(3 * (kCubic + 2)) * u - number(2 * (kCubic + 3))) * u
                       : number(kCubic) * (number(1) - u) * (number(1) - number(3) * u);
    return k < 2 ? rise : hn::Neg(rise);
  }

  PointRule rule;
  V last;
  /// From one edge of the image to the other.
  V span;
  V lever;
  V position;
  V base;
};

/// Calls `visit(i, across, down, weight)` for each vector of points.
template <class T, int kTaps, class Visit>
HWY_INLINE void for_points(const Points<T>& points, const Visit& visit) {
  for (Index i = 0; i < points.count; i += kLanes<T>) {
    Vec<T> x;
    Vec<T> y;
    hn::LoadInterleaved2(Tag<T>(), points.coordinates + 2 * i, x, y);
    visit(i, AxisTaps<T, kTaps>(points.rule, x, load(points.widths + i)),
          AxisTaps<T, kTaps>(points.rule, y, load(points.heights + i)),
          points.weights ? load(points.weights + i) : splat(T{1}));
  }
}

/// A point's taps in row-major order, four to a quad.
template <int kTaps>
constexpr int kQuads = (kTaps * kTaps + 3) / 4;

template <class T, int kTaps>
void locate(const Points<T>& given, Quad<std::int32_t>* pixels, Quad<T>* weights) {
  using Taps = AxisTaps<T, kTaps>;
  const typename Taps::Integers integers;
  using Pixels = hn::Vec<typename Taps::Integers>;
  const Points<T> points = given;
  for_points<T, kTaps>(points, [&](Index i, const Taps& across, const Taps& down,
                                   Vec<T> weight) GRADINE_INLINE {
    const Pixels width = Taps::whole(load(points.widths + i));
    const Pixels start = hn::LoadU(integers, points.starts + i);
    std::array<Pixels, kTaps> columns;
    unrolled<kTaps>([&](int k) GRADINE_INLINE { columns[k] = across.pixel(k); });
    unrolled<kQuads<kTaps>>([&](int quad) GRADINE_INLINE {
      Quad<Pixels> p;
      Quad<Vec<T>> w;
      unrolled<4>([&](int k) GRADINE_INLINE {
        p[k] = hn::Set(integers, kOutside);
        w[k] = zeros<T>();
        if (k >= kTaps * kTaps) return;
        const int tap = 4 * quad + k;
        const Pixels row = down.pixel(tap / kTaps);
        const Pixels column = columns[tap % kTaps];
        // All bits are set, which is `kOutside`, if the row or the column is negative.
        p[k] = hn::Or(start + row * width + column, hn::ShiftRight<31>(hn::Or(row, column)));
        w[k] = weight * down.weight(tap / kTaps) * across.weight(tap % kTaps);
      });
      const Index at = i + quad * points.count;
      hn::StoreInterleaved4(p[0], p[1], p[2], p[3], integers,
                            reinterpret_cast<std::int32_t*>(pixels + at));
      hn::StoreInterleaved4(w[0], w[1], w[2], w[3], Tag<T>(), reinterpret_cast<T*>(weights + at));
    });
  });
}

template <class T, int kTaps>
void differentiate(const Points<T>& given, const Quad<T>* dots, T* dcoordinates, T* dweights) {
  using Taps = AxisTaps<T, kTaps>;
  const Points<T> points = given;
  for_points<T, kTaps>(
      points, [&](Index i, const Taps& across, const Taps& down, Vec<T> weight) GRADINE_INLINE {
        Vec<T> value = across.poison() + down.poison();
        Vec<T> dx = value;
        Vec<T> dy = value;
        unrolled<kQuads<kTaps>>([&](int quad) GRADINE_INLINE {
          Quad<Vec<T>> d;
          hn::LoadInterleaved4(Tag<T>(), reinterpret_cast<const T*>(dots + i + quad * points.count),
                               d[0], d[1], d[2], d[3]);
          unrolled<4 / kTaps>([&](int r) GRADINE_INLINE {
            Vec<T> level = zeros<T>();
            Vec<T> rise = zeros<T>();
            unrolled<kTaps>([&](int k) GRADINE_INLINE {
              level = hn::MulAdd(across.weight(k), d[r * kTaps + k], level);
              rise = hn::MulAdd(across.slope(k), d[r * kTaps + k], rise);
            });
            value = hn::MulAdd(down.weight(quad + r), level, value);
            dx = hn::MulAdd(down.weight(quad + r), rise, dx);
            dy = hn::MulAdd(down.slope(quad + r), level, dy);
          });
        });
        hn::StoreInterleaved2(weight * across.lever * dx, weight * down.lever * dy, Tag<T>(),
                              dcoordinates + 2 * i);
        store(value, dweights + i);
      });
}

template <class T>
constexpr PointKernels<T> kPointKernels{{locate<T, 2>, locate<T, 1>, locate<T, 4>},
                                        {differentiate<T, 2>, nullptr, differentiate<T, 4>}};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine::sampling {
GRADINE_EXPORT_KERNELS(PointKernels, kPointKernels);
}  // namespace gradine::sampling
#endif
