// Our vocabulary for vector code, with the mends that Highway needs. It is included once
// for each instruction set, after <hwy/foreach_target.h>.
#include <hwy/highway.h>

#include <algorithm>
#include <cstring>

#include "core/index.h"
#include "runtime/isa.h"

#ifndef GRADINE_INLINE
/// Goes after the parameters of a lambda that holds vector code.
#define GRADINE_INLINE HWY_ATTR __attribute__((always_inline))

/// The body of a table's `get(Isa isa)`, where each set's namespace has a table named `table`.
#define GRADINE_RETURN_KERNELS(table)                                         \
  constexpr std::array<decltype(HWY_CHOOSE_FALLBACK(table)), 4> kTables{      \
      HWY_CHOOSE_AVX3(table), HWY_CHOOSE_AVX2(table), HWY_CHOOSE_NEON(table), \
      HWY_CHOOSE_FALLBACK(table)};                                            \
  return *kTables[static_cast<std::size_t>(isa)]

/// Defines `Table<T>::get` for float and double from each set's variable template `table<T>`.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments name templates.
#define GRADINE_EXPORT_KERNELS(Table, table) \
  template <class T>                         \
  const Table<T>& Table<T>::get(Isa isa) {   \
    GRADINE_RETURN_KERNELS(table<T>);        \
  }                                          \
  template struct Table<float>;              \
  template struct Table<double>
// NOLINTEND(bugprone-macro-parentheses)
#endif

#if defined(GRADINE_SIMD_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADINE_SIMD_VECTOR_INL_H
#undef GRADINE_SIMD_VECTOR_INL_H
#else
#define GRADINE_SIMD_VECTOR_INL_H
#endif

HWY_BEFORE_NAMESPACE();

#if HWY_TARGET == HWY_EMU128
namespace hwy::HWY_NAMESPACE {

template <class V>
HWY_API V ieee_quotient(V a, V b) {
  for (std::size_t i = 0; i < std::size(a.raw); ++i) a.raw[i] /= b.raw[i];
  return a;
}

// Highway 1.4 makes x / 0 zero on this target. These overloads are preferred to its template.
HWY_API Vec128<float> operator/(Vec128<float> a, Vec128<float> b) { return ieee_quotient(a, b); }
HWY_API Vec128<double> operator/(Vec128<double> a, Vec128<double> b) { return ieee_quotient(a, b); }

}  // namespace hwy::HWY_NAMESPACE
#endif

namespace gradine::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vec = hn::Vec<Tag<T>>;

template <class T>
inline constexpr Index kLanes = hn::MaxLanes(Tag<T>());

inline constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 32 : 16;

template <class T>
HWY_INLINE Vec<T> splat(T value) {
  return hn::Set(Tag<T>(), value);
}

template <class T>
HWY_INLINE Vec<T> zeros() {
  return hn::Zero(Tag<T>());
}

/// Whether the set has moves that leave the memory of the other lanes alone. Highway's own may
/// read or write a whole vector where it has none.
template <class T>
inline constexpr bool kMaskedMoves =
    HWY_TARGET == HWY_AVX3 || (HWY_TARGET == HWY_AVX2 && sizeof(T) >= 4);

/// Reads `count` lanes at any alignment and nothing beyond them. The other lanes are zero.
template <class T>
HWY_INLINE Vec<T> load(const T* from, Index count = kLanes<T>) {
  if (count == kLanes<T>) return hn::LoadU(Tag<T>(), from);
  if constexpr (kMaskedMoves<T>) {
    return hn::MaskedLoad(hn::FirstN(Tag<T>(), count), Tag<T>(), from);
  } else {
    std::array<T, kLanes<T>> lanes{};
    std::memcpy(lanes.data(), from, count * sizeof(T));
    return hn::LoadU(Tag<T>(), lanes.data());
  }
}

/// Writes `count` lanes at any alignment and nothing beyond them.
template <class T>
HWY_INLINE void store(Vec<T> value, T* to, Index count = kLanes<T>) {
  if (count == kLanes<T>) {
    hn::StoreU(value, Tag<T>(), to);
  } else if constexpr (kMaskedMoves<T>) {
    hn::BlendedStore(value, hn::FirstN(Tag<T>(), count), Tag<T>(), to);
  } else {
    std::array<T, kLanes<T>> lanes;
    hn::StoreU(value, Tag<T>(), lanes.data());
    std::memcpy(to, lanes.data(), count * sizeof(T));
  }
}

/// Covers `size` elements with `body(first, count)`: whole vectors, then one part of a vector.
/// The body is inlined twice, so `count` is a constant in the loop.
template <class T, class Body>
HWY_INLINE void for_vectors(Index size, const Body& body) {
  Index first = 0;
  for (; first + kLanes<T> <= size; first += kLanes<T>) body(first, kLanes<T>);
  if (first < size) body(first, (size - first) % kLanes<T>);
}

/// Calls `body(i)` for `i` below `kCount`, unrolled, so that arrays of vectors stay in registers.
template <int kCount, class Body>
HWY_INLINE void unrolled(const Body& body) {
  if constexpr (kCount > 0) {
    unrolled<kCount - 1>(body);
    body(kCount - 1);
  }
}

/// The greater, or NaN if either is. Highway's `Max` treats NaN differently on each target.
template <class V>
HWY_INLINE V max_or_nan(V a, V b) {
  return hn::IfThenElse(hn::Or(hn::Gt(b, a), hn::IsNaN(b)), b, a);
}

/// The lesser, or NaN if either is.
template <class V>
HWY_INLINE V min_or_nan(V a, V b) {
  return hn::IfThenElse(hn::Or(hn::Lt(b, a), hn::IsNaN(b)), b, a);
}

/// The peak of some values is their largest magnitude, or NaN if one of them is. Read as integers,
/// magnitudes keep their order and NaN lies above infinity.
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

template <class T>
HWY_INLINE T sum_of_lanes(Vec<T> value) {
  return hn::GetLane(hn::SumOfLanes(Tag<T>(), value));
}

}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
