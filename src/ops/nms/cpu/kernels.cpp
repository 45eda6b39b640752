#include "ops/nms/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/nms/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

template <class T>
bool overlaps(const T* box, const BoxColumns<T>& others, Index begin, Index end, T threshold) {
  static_assert(kLanes<T> <= NmsKernels<T>::kOverread);
  const auto area = splat((box[2] - box[0]) * (box[3] - box[1]));
  const auto above = [&](Index i) GRADINE_INLINE {
    const auto x1 = load(others.x1 + i);
    const auto y1 = load(others.y1 + i);
    const auto x2 = load(others.x2 + i);
    const auto y2 = load(others.y2 + i);
    const auto width = hn::Min(x2, splat(box[2])) - hn::Max(x1, splat(box[0]));
    const auto height = hn::Min(y2, splat(box[3])) - hn::Max(y1, splat(box[1]));
    const auto shared = hn::Max(width, zeros<T>()) * hn::Max(height, zeros<T>());
    return hn::Gt(shared / ((x2 - x1) * (y2 - y1) + area - shared), splat(threshold));
  };
  Index i = begin;
  for (; i + kLanes<T> <= end; i += kLanes<T>) {
    if (!hn::AllFalse(Tag<T>(), above(i))) return true;
  }
  return i < end && !hn::AllFalse(Tag<T>(), hn::And(above(i), hn::FirstN(Tag<T>(), end - i)));
}

template <class T>
constexpr NmsKernels<T> kNmsKernels{overlaps<T>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(NmsKernels, kNmsKernels);
}  // namespace gradine
#endif
