#include "ops/reduce/cpu/kernels.h"

#include "ops/common/wrapping.h"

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

template <class T>
void scan_columns(const T* x, Index rows, Index stride, Index columns, bool exclusive, T* y) {
  using Sum = wrapping::Accumulator<T>;
  const hn::Rebind<T, Tag<Sum>> stored;
  constexpr Index kWidth = 256;
  for (Index first = 0; first < columns; first += kWidth) {
    std::array<Sum, kWidth> sums{};
    for (Index i = 0, at = first; i < rows; ++i, at += stride) {
      for_vectors<Sum>(std::min(kWidth, columns - first), [&](Index j, Index count) GRADINE_INLINE {
        std::array<T, kLanes<Sum>> lanes{};
        std::copy_n(x + at + j, count, lanes.begin());
        const auto before = load(&sums[j]);
        if constexpr (std::is_same_v<T, Sum>) {
          const auto after = before + load(lanes.data());
          store(after, &sums[j]);
          store(exclusive ? before : after, lanes.data());
        } else {
          const auto after = before + hn::PromoteTo(Tag<Sum>(), hn::LoadU(stored, lanes.data()));
          store(after, &sums[j]);
          hn::StoreU(hn::DemoteTo(stored, exclusive ? before : after), stored, lanes.data());
        }
        std::copy_n(lanes.begin(), count, y + at + j);
      });
    }
  }
}

template <class T>
constexpr ScanKernels<T> kScanKernels{scan_columns<T>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(TieKernels, kTieKernels);
GRADINE_EXPORT_KERNELS(ScanKernels, kScanKernels);
template struct ScanKernels<Index>;
}  // namespace gradine
#endif
