#include "cpu/engines/reduce_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/engines/reduce_kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/narrow-inl.h"
#include "cpu/simd/row_prefetch.h"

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

/// Values that are stored as `S`, or the products of two such.
template <class S, bool kProducts>
struct Terms {
  using T = Wide<S>;

  Terms(const void* values, const void* others)
      : from(static_cast<const S*>(values)), factors(static_cast<const S*>(others)) {}

  HWY_INLINE Vec<T> operator()(Index first, Index count = kLanes<T>) const {
    const Vec<T> values = load_widened(from + first, count);
    if constexpr (kProducts) return values * load_widened(factors + first, count);
    return values;
  }
  HWY_INLINE T operator[](Index i) const {
    if constexpr (kProducts) return widened_element(from[i]) * widened_element(factors[i]);
    return widened_element(from[i]);
  }
  HWY_INLINE void prefetch(Index i) const {
    prefetch_element<S>(from, i);
    if constexpr (kProducts) prefetch_element<S>(factors, i);
  }

  const S* from;
  const S* factors;
};

template <class Source, Reduction kKind, class T = typename Source::T>
T row(const void* from, const void* factors, Index size) {
  const Source terms(from, factors);
  const Index vectors = size / kLanes<T>;
  std::array<T, 2 * kLanes<T>> rest;
  for (Index first = 0; first < vectors; first += kRun) {
    const auto part = fold<kKind>(std::min(kRun, vectors - first), [&](Index i) GRADINE_INLINE {
      return terms((first + i) * kLanes<T>);
    });
    store(first == 0 ? part : combine<kKind>(load(rest.data()), part), rest.data());
  }
  Index count = vectors > 0 ? kLanes<T> : 0;
  for (Index i = vectors * kLanes<T>; i < size; ++i) rest[count++] = terms[i];
  return hn::GetLane(fold<kKind>(count, [&](Index i) GRADINE_INLINE { return splat(rest[i]); }));
}

/// A few rows at a time, so that memory is read in as many streams as the prefetcher follows.
template <class Source, Reduction kKind, class T = typename Source::T>
void columns(const void* from, const void* factors, Index rows, Index stride, Index columns,
             T* to) {
  constexpr Index kStreams = 2 * kChains + 1;
  const Source terms(from, factors);
  const Index ahead = prefetch_distance<T>(kStreams * columns, kStreams * stride);
  for (Index first = 0; first < rows; first += kStreams) {
    for_vectors<T>(columns, [&](Index j, Index count) GRADINE_INLINE {
      const auto part = fold<kKind>(std::min(kStreams, rows - first), [&](Index i) GRADINE_INLINE {
        const Index at = (first + i) * stride + j;
        if (count == kLanes<T>) terms.prefetch(at + ahead);
        return terms(at, count);
      });
      store(first == 0 ? part : combine<kKind>(load(to + j, count), part), to + j, count);
    });
  }
}

template <class S, Reduction kKind, bool kProducts = false>
constexpr typename ReduceKernels<Wide<S>>::Microkernels kOfKind{
    row<Terms<S, kProducts>, kKind>, columns<Terms<S, kProducts>, kKind>};

template <class T>
constexpr auto kReduceKernels = by_storage<T>([]<class S>(S) {
  ReduceKernels<T> table{.storage = dtype_of<S>()};
  if constexpr (Narrow<S>) {
    table.by_kind = {kOfKind<S, Reduction::sum>};
  } else {
    table.by_kind = {kOfKind<S, Reduction::sum>, kOfKind<S, Reduction::max>,
                     kOfKind<S, Reduction::min>};
  }
  if constexpr (std::floating_point<T>) table.products = kOfKind<S, Reduction::sum, true>;
  return table;
});

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS_BY_STORAGE(ReduceKernels, kReduceKernels);
template struct ReduceKernels<Index>;
}  // namespace gradine
#endif
