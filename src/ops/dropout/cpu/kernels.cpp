#include "ops/dropout/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/dropout/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"
#include "ops/dropout/generator.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

template <class Words>
HWY_INLINE Words mix(Words bits) {
  const hn::DFromV<Words> tag;
  bits = (bits ^ hn::ShiftRight<16>(bits)) * hn::Set(tag, kMixFactors[0]);
  bits = (bits ^ hn::ShiftRight<13>(bits)) * hn::Set(tag, kMixFactors[1]);
  return bits ^ hn::ShiftRight<16>(bits);
}

/// The top bits of each word, as a number.
template <class T, class Words>
HWY_INLINE Vec<T> number_of(Words bits) {
  const auto top =
      hn::BitCast(hn::Rebind<std::int32_t, Tag<T>>(), hn::ShiftRight<32 - kDrawBits>(bits));
  if constexpr (std::is_same_v<T, float>) {
    return hn::ConvertTo(Tag<T>(), top);
  } else {
    return hn::PromoteTo(Tag<T>(), top);
  }
}

template <class T>
void drop(const T* x, T* y, const DropoutRow& row, T threshold, T scale) {
  const hn::Rebind<std::uint32_t, Tag<T>> tag;
  const auto words = [&](std::uint64_t value)
                         GRADINE_INLINE { return hn::Set(tag, static_cast<std::uint32_t>(value)); };
  const auto high_key = words(row.key >> 32);
  const auto stride = words(row.step * kLanes<T>);
  auto counters = words(row.key + row.first) + hn::Iota(tag, 0) * words(row.step);
  for_vectors<T>(row.size, [&](Index i, Index count) GRADINE_INLINE {
    const auto is_kept = number_of<T>(mix(mix(counters) ^ high_key)) >= splat(threshold);
    store(load(x + i, count) * hn::IfThenElseZero(is_kept, splat(scale)), y + i, count);
    counters = counters + stride;
  });
}

template <class T>
constexpr DropoutKernels<T> kDropoutKernels{drop<T>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(DropoutKernels, kDropoutKernels);
}  // namespace gradine
#endif
