// Loops over a contiguous row that end on a whole vector where they can. Without masked loads, a
// part of a vector costs as much as dozens of whole ones, and short rows would feel that.
#include "core/cache.h"
#include "simd/vector-inl.h"

#if defined(GRADINE_SIMD_ROW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADINE_SIMD_ROW_INL_H
#undef GRADINE_SIMD_ROW_INL_H
#else
#define GRADINE_SIMD_ROW_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {

/// As `for_vectors`, but the last vector may overlap the one before it. So `body` must not mind
/// meeting an element twice.
template <class T, class Body>
HWY_INLINE void cover_row(Index size, const Body& body) {
  if (size < kLanes<T>) return for_vectors<T>(size, body);
  for (Index first = 0; first < size - kLanes<T>; first += kLanes<T>) body(first, kLanes<T>);
  body(size - kLanes<T>, kLanes<T>);
}

/// Sets `row` from `begin` to `end` to `value(first, count)`, which may read what it replaces. If
/// it `streams` and has only whole lines, they go straight to memory. Only a task of `parallel_for`
/// may stream.
template <class T, class Value>
HWY_INLINE void write_row(T* row, Index begin, Index end, bool streams, const Value& value) {
  if (end - begin < kLanes<T>) {
    const Index count = (end - begin) % kLanes<T>;
    store(value(begin, count), row + begin, count);
  } else if (streams && (past_line(row + begin) | past_line(row + end)) == 0) {
    for (; begin < end; begin += kLanes<T>)
      hn::Stream(value(begin, kLanes<T>), Tag<T>(), row + begin);
  } else {
    const Index last = end - kLanes<T>;
    const Vec<T> overlapping = value(last, kLanes<T>);
    for (; begin < last; begin += kLanes<T>) store(value(begin, kLanes<T>), row + begin);
    store(overlapping, row + last);
  }
}

/// `kSums` sums over `size` elements. `terms(first, count)` returns an array with a vector for
/// each. It is called as by `cover_row`, and each element counts once.
template <class T, int kSums, class Terms>
HWY_INLINE std::array<double, kSums> sum_row(Index size, const Terms& terms) {
  // A lane adds up this many terms before the sum moves to f64.
  constexpr Index kBlock = 128 * kLanes<T>;
  std::array<Vec<T>, kSums> sums;
  const auto each = [](const auto& body) GRADINE_INLINE { unrolled<kSums>(body); };

  const Index whole = size - size % kLanes<T>;
  each([&](int k) GRADINE_INLINE { sums[k] = zeros<T>(); });
  if (whole < size) {
    auto last = whole == 0 ? terms(0, size % kLanes<T>) : terms(size - kLanes<T>, kLanes<T>);
    const auto fresh = whole == 0 ? hn::FirstN(Tag<T>(), size)
                                  : hn::Not(hn::FirstN(Tag<T>(), kLanes<T> - (size - whole)));
    each([&](int k) GRADINE_INLINE { sums[k] = hn::IfThenElseZero(fresh, last[k]); });
  }

  std::array<double, kSums> totals{};
  Index first = 0;
  do {
    const Index end = std::min(whole, first + kBlock);
    for (; first + 2 * kLanes<T> <= end; first += 2 * kLanes<T>) {
      auto a = terms(first, kLanes<T>);
      auto b = terms(first + kLanes<T>, kLanes<T>);
      each([&](int k) GRADINE_INLINE { sums[k] += a[k] + b[k]; });
    }
    if (first < end) {
      auto a = terms(first, kLanes<T>);
      each([&](int k) GRADINE_INLINE { sums[k] += a[k]; });
      first = end;
    }
    each([&](int k) GRADINE_INLINE {
      totals[k] += sum_of_lanes<T>(sums[k]);
      sums[k] = zeros<T>();
    });
  } while (first < whole);
  return totals;
}

}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
