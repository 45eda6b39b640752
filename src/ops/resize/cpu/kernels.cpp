#include "ops/resize/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/resize/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/engines/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

template <class T>
struct WeightedSum : BoxSum<T> {
  static constexpr bool kWeighs = true;

  HWY_INLINE void add(Vec<T>& sum, const Place& source, const Place&) const {
    sum = hn::MulAdd(splat(static_cast<T>(source.weight)), read(this->from, source), sum);
  }
};

template <class T>
void weighted_sum(const Strip& strip, const T* from, T* to) {
  fold_strip<T>(strip, WeightedSum<T>{{from, to}});
}

template <class T>
constexpr ResizeKernels<T> kResizeKernels{weighted_sum<T>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(ResizeKernels, kResizeKernels);
}  // namespace gradine
#endif
