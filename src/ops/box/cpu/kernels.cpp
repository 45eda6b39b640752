#include "ops/box/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/box/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/engines/map_kernels-inl.h"
#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

template <class T, class V = Vec<T>>
struct Overlap {
  /// Along one axis: the lengths of a, of b, of their intersection and of their hull. Each is
  /// negative if its ends are the wrong way round.
  struct Lengths {
    HWY_INLINE Lengths(V a1, V a2, V b1, V b2)
        : a(a2 - a1),
          b(b2 - b1),
          shared(hn::Min(a2, b2) - hn::Max(a1, b1)),
          hull(hn::Max(a2, b2) - hn::Min(a1, b1)) {}

    V a;
    V b;
    V shared;
    V hull;
  };

  /// A NaN among the coordinates reaches `either`, whatever `Min` and `Max` make of it.
  struct Areas {
    HWY_INLINE Areas(const Lengths& x, const Lengths& y)
        : shared(clamped(x.shared) * clamped(y.shared)),
          either(clamped(x.a) * clamped(y.a) + clamped(x.b) * clamped(y.b) - shared),
          hull(clamped(x.hull) * clamped(y.hull)) {}

    V shared;
    V either;
    V hull;
  };

  static HWY_INLINE V clamped(V length) { return hn::IfThenZeroElse(length < all<V>(0), length); }
  static HWY_INLINE V ratio(V part, V whole) {
    return hn::IfThenZeroElse(whole == all<V>(0), part / whole);
  }
  /// The share of a maximum's gradient that goes to `own`.
  static HWY_INLINE V lead(V own, V other) {
    return all<V>(0.5) * (all<V>(1) + sign_of(own - other));
  }

  static HWY_INLINE V value(V ax1, V ax2, V bx1, V bx2, V ay1, V ay2, V by1, V by2, V epsilon,
                            V offset, V factor, V generalized) {
    const auto [shared, either, hull] = Areas({ax1, ax2, bx1, bx2}, {ay1, ay2, by1, by2});
    const V gap = hn::IfThenElseZero(generalized > all<V>(0), ratio(hull - either, hull + epsilon));
    return hn::MulAdd(factor, ratio(shared, either + epsilon) - gap, offset);
  }

  static HWY_INLINE std::array<V, 2> gradients(V ax1, V ax2, V bx1, V bx2, V ay1, V ay2, V by1,
                                               V by2, V dy, V epsilon, V /*offset*/, V factor,
                                               V generalized) {
    const Lengths x(ax1, ax2, bx1, bx2);
    const Lengths y(ay1, ay2, by1, by2);
    const auto [shared, either, hull] = Areas(x, y);
    const V per_union = ratio(all<V>(1), either + epsilon);
    const V per_hull = ratio(generalized, hull + epsilon);
    const V dunion = per_hull - shared * per_union * per_union;
    const auto along = [&](V width, V height, V darea) GRADINE_INLINE {
      return hn::IfThenZeroElse(width < all<V>(0), darea * clamped(height));
    };
    const V own = along(x.a, y.a, dunion);
    const V inner = along(x.shared, y.shared, per_union - dunion);
    const V outer = along(x.hull, y.hull, hn::Neg((either + epsilon) * per_hull * per_hull));
    const V common = dy * factor;
    return {hn::Neg(common) * (own + inner * lead(ax1, bx1) + outer * lead(bx1, ax1)),
            common * (own + inner * lead(bx2, ax2) + outer * lead(ax2, bx2))};
  }
};

template <class T>
constexpr BoxKernels<T> kBoxKernels{map_kernel<Overlap<T>::value, 4>,
                                    map_kernel<Overlap<T>::gradients, 4>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(BoxKernels, kBoxKernels);
}  // namespace gradine
#endif
