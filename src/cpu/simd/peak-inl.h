// The peak of some values is their largest magnitude, or NaN if one of them is.
#include "cpu/simd/vector-inl.h"

#if defined(GRADINE_SIMD_PEAK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADINE_SIMD_PEAK_INL_H
#undef GRADINE_SIMD_PEAK_INL_H
#else
#define GRADINE_SIMD_PEAK_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {

/// Read as integers, magnitudes keep their order and NaN lies above infinity.
template <class V>
HWY_INLINE V peak_with(V peak, V value) {
  const hn::DFromV<V> reals;
  const hn::RebindToSigned<decltype(reals)> bits;
  return hn::BitCast(reals, hn::Max(hn::BitCast(bits, peak), hn::BitCast(bits, hn::Abs(value))));
}

template <class V>
HWY_INLINE hn::TFromV<V> peak_of_lanes(V peaks) {
  const hn::DFromV<V> reals;
  const hn::RebindToSigned<decltype(reals)> bits;
  return hn::GetLane(hn::BitCast(reals, hn::MaxOfLanes(bits, hn::BitCast(bits, peaks))));
}

}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
