#include "ops/elementwise/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/elementwise/kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

template <class T>
void add(const MapSpan<T>& span) {
  map_vectors<2>(span, [](Vec<T> a, Vec<T> b) GRADINE_INLINE { return a + b; });
}

template <class T>
void relu(const MapSpan<T>& span) {
  map_vectors<1>(span, [](Vec<T> x) GRADINE_INLINE { return IfThenZeroElse(x < zeros<T>(), x); });
}

template <class T>
void relu_backward(const MapSpan<T>& span) {
  map_vectors<2>(
      span, [](Vec<T> x, Vec<T> dy) GRADINE_INLINE { return IfThenZeroElse(x <= zeros<T>(), dy); });
}

template <class T>
constexpr ElementwiseKernels<T> kElementwiseKernels{add<T>, relu<T>, relu_backward<T>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(ElementwiseKernels, kElementwiseKernels);
}  // namespace gradine
#endif
