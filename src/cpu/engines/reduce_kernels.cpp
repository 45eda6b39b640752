#include "cpu/engines/reduce_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/engines/reduce_kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

/// Independent chains that hide the latency of an addition.
constexpr int kChains = 4;
/// The vectors of a row that one running sum takes, so that fewer lanes do not mean more error.
constexpr Index kRun = 512;

template <Reduction kKind, class V>
HWY_INLINE V combine(V a, V b) {
  if constexpr (kKind == Reduction::sum) {
    return a + b;
  } else if constexpr (std::is_integral_v<hn::TFromV<V>>) {
    return kKind == Reduction::max ? hn::Max(a, b) : hn::Min(a, b);
  } else {
    return kKind == Reduction::max ? max_or_nan(a, b) : min_or_nan(a, b);
  }
}

/// Reduces `count` vectors, at least one, from `vector(0)` on.
template <Reduction kKind, class Vector>
HWY_INLINE auto fold(Index count, const Vector& vector) {
  auto result = vector(0);
  Index i = 1;
  for (; i + kChains <= count; i += kChains) {
    const auto four = combine<kKind>(combine<kKind>(vector(i), vector(i + 1)),
                                     combine<kKind>(vector(i + 2), vector(i + 3)));
    result = combine<kKind>(result, four);
  }
  for (; i < count; ++i) result = combine<kKind>(result, vector(i));
  return result;
}

template <class T, Reduction kKind>
T row(const T* from, Index size) {
  const auto scalars = [](const T* values, Index count) GRADINE_INLINE {
    return hn::GetLane(
        fold<kKind>(count, [&](Index i) GRADINE_INLINE { return splat(values[i]); }));
  };
  const Index vectors = size / kLanes<T>;
  if (vectors == 0) return scalars(from, size);
  std::array<T, 2 * kLanes<T>> rest;
  const Index tail = size % kLanes<T>;
  for (Index first = 0; first < vectors; first += kRun) {
    const auto part = fold<kKind>(std::min(kRun, vectors - first), [&](Index i) GRADINE_INLINE {
      return load(from + (first + i) * kLanes<T>);
    });
    store(first == 0 ? part : combine<kKind>(load(rest.data()), part), rest.data());
  }
  std::copy_n(from + size - tail, tail, rest.data() + kLanes<T>);
  return scalars(rest.data(), kLanes<T> + tail);
}

/// A few rows at a time, so that memory is read in as many streams as the prefetcher follows.
template <class T, Reduction kKind>
void columns(const T* from, Index rows, Index stride, Index columns, T* to) {
  constexpr Index kStreams = 2 * kChains + 1;
  for (Index first = 0; first < rows; first += kStreams) {
    for_vectors<T>(columns, [&](Index j, Index count) GRADINE_INLINE {
      const auto part = fold<kKind>(std::min(kStreams, rows - first), [&](Index i) GRADINE_INLINE {
        return load(from + (first + i) * stride + j, count);
      });
      store(first == 0 ? part : combine<kKind>(load(to + j, count), part), to + j, count);
    });
  }
}

template <class T, Reduction kKind>
constexpr typename ReduceKernels<T>::Microkernels kOfKind{row<T, kKind>, columns<T, kKind>};

template <class T>
constexpr ReduceKernels<T> kReduceKernels{
    {kOfKind<T, Reduction::sum>, kOfKind<T, Reduction::max>, kOfKind<T, Reduction::min>}};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(ReduceKernels, kReduceKernels);
template struct ReduceKernels<Index>;
}  // namespace gradine
#endif
