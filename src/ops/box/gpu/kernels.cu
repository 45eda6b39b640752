#include "ops/box/gpu/kernels.h"

#include "gpu/kernels/map-inl.h"

namespace gradine::gpu {
namespace {

template <class T>
GRADINE_DEVICE T length_or_zero(T length) {
  return length < 0 ? 0 : length;
}

template <class T>
GRADINE_DEVICE T area_ratio(T part, T whole) {
  return whole == 0 ? 0 : part / whole;
}

/// Along one axis: the lengths of a, of b, of their intersection and of their hull. Each is
/// negative if its ends are the wrong way round.
template <class T>
struct BoxLengths {
  GRADINE_DEVICE BoxLengths(T a1, T a2, T b1, T b2)
      : a(a2 - a1),
        b(b2 - b1),
        shared(std::min(a2, b2) - std::max(a1, b1)),
        hull(std::max(a2, b2) - std::min(a1, b1)) {}

  T a;
  T b;
  T shared;
  T hull;
};

template <class T>
struct BoxPair {
  template <std::size_t N>
  GRADINE_DEVICE explicit BoxPair(const std::array<T, N>& in)
      : x(in[0], in[1], in[2], in[3]),
        y(in[4], in[5], in[6], in[7]),
        shared(area(x.shared, y.shared)),
        either(area(x.a, y.a) + area(x.b, y.b) - shared),
        hull(area(x.hull, y.hull)) {}

  GRADINE_DEVICE static T area(T width, T height) {
    return length_or_zero(width) * length_or_zero(height);
  }

  BoxLengths<T> x;
  BoxLengths<T> y;
  T shared;
  T either;
  T hull;
};

}  // namespace

template <class T>
GRADINE_DEVICE std::array<T, 1> BoxOverlap<T>::operator()(const std::array<T, 8>& inputs) const {
  const BoxPair<T> pair(inputs);
  T value = area_ratio(pair.shared, pair.either + formula.epsilon);
  if (formula.generalized)
    value -= area_ratio(pair.hull - pair.either, pair.hull + formula.epsilon);
  return {std::fma(formula.factor, value, formula.offset)};
}

template <class T>
GRADINE_DEVICE std::array<T, 2> BoxOverlapGradients<T>::operator()(
    const std::array<T, 9>& inputs) const {
  const BoxPair<T> pair(inputs);
  const T either = pair.either + formula.epsilon;
  const T per_union = area_ratio<T>(1, either);
  const T per_hull = formula.generalized ? area_ratio<T>(1, pair.hull + formula.epsilon) : 0;
  const T dunion = per_hull - pair.shared * per_union * per_union;
  const auto along = [](T width, T height, T darea) {
    return width < 0 ? 0 : darea * length_or_zero(height);
  };
  const T own = along(pair.x.a, pair.y.a, dunion);
  const T inner = along(pair.x.shared, pair.y.shared, per_union - dunion);
  const T outer = along(pair.x.hull, pair.y.hull, -either * per_hull * per_hull);
  // An end bounds the intersection or the hull, or at a tie half of each.
  const auto slope = [&](T inwards) {
    return own + (inwards > 0 ? inner : inwards < 0 ? outer : (inner + outer) / 2);
  };
  const T common = inputs[8] * formula.factor;
  return {-common * slope(inputs[0] - inputs[2]), common * slope(inputs[3] - inputs[1])};
}

KernelTable box_kernels() { return map_kernels<BoxOverlap, BoxOverlapGradients>(); }

}  // namespace gradine::gpu
