// ReLU and its kin, which both the elementwise operators and the norms apply. NaN stays NaN.
#include "cpu/simd/vector-inl.h"

#if defined(GRADINE_SIMD_RECTIFIER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADINE_SIMD_RECTIFIER_INL_H
#undef GRADINE_SIMD_RECTIFIER_INL_H
#else
#define GRADINE_SIMD_RECTIFIER_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {

template <class V>
HWY_INLINE V relu_of(V x) {
  return hn::IfThenZeroElse(x < hn::Zero(hn::DFromV<V>()), x);
}

template <class V>
HWY_INLINE V relu_gradient(V x, V dy) {
  return hn::IfThenZeroElse(x <= hn::Zero(hn::DFromV<V>()), dy);
}

template <class V>
HWY_INLINE V relu6_of(V x) {
  const V six = hn::Set(hn::DFromV<V>(), 6);
  return hn::IfThenElse(x > six, six, relu_of(x));
}

template <class V>
HWY_INLINE V relu6_gradient(V x, V dy) {
  const hn::DFromV<V> tag;
  return hn::IfThenElseZero(hn::And(x > hn::Zero(tag), x < hn::Set(tag, 6)), dy);
}

}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
