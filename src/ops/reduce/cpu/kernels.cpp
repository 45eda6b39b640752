#include "ops/reduce/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/reduce/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/engines/map_kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE Vec<T> tie(Vec<T> x, Vec<T> maximum) {
  return hn::IfThenElseZero(x == maximum, splat<T>(1));
}

template <class T>
HWY_INLINE Vec<T> share(Vec<T> x, Vec<T> maximum, Vec<T> dy, Vec<T> ties) {
  return tie<T>(x, maximum) * (dy / ties);
}

template <class T>
constexpr TieKernels<T> kTieKernels{map_kernel<tie<T>>, map_kernel<share<T>>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(TieKernels, kTieKernels);
}  // namespace gradine
#endif
