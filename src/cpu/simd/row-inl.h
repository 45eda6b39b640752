// Loops over a contiguous row that end on a whole vector where they can. Without masked loads, a
// part of a vector costs as much as dozens of whole ones, and short rows would feel that.
#include "core/cache.h"
#include "cpu/simd/narrow-inl.h"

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

/// Only a task of `parallel_for` may stream.
enum class Writing : std::uint8_t {
  cached,
  streamed,  ///< Whole lines go straight to memory.
  deferred,  ///< The same after all loads, for up to `kMostDeferredBytes`.
};

inline constexpr Index kMostDeferredBytes = 16 * kCacheLine;

/// True if a load from `input` would often wait for a streamed store to `output`, since that lies
/// just ahead of it in another page. An allocator puts neighbouring tensors so.
inline bool shadows(const void* output, const void* input) {
  constexpr std::uintptr_t kPage = 4096;
  const auto ahead =
      (reinterpret_cast<std::uintptr_t>(output) - reinterpret_cast<std::uintptr_t>(input)) % kPage;
  return input != nullptr && ahead > 0 && ahead <= 2 * kCacheLine;
}

/// Sets `row` from `begin` to `end` to `value(first, count)`, which may read what it replaces. It
/// is streamed only if it has nothing but whole lines.
template <class S, class Value>
HWY_INLINE void write_row(S* row, Index begin, Index end, Writing writing, const Value& value) {
  constexpr Index kStep = kLanes<Wide<S>>;
  const Index size = end - begin;
  if ((past_line(row + begin) | past_line(row + end)) != 0) writing = Writing::cached;
  if (size < kStep) return store_narrowed(value(begin, size % kStep), row + begin, size % kStep);
  if (writing == Writing::streamed) {
    for (; begin < end; begin += kStep) stream_narrowed(value(begin, kStep), row + begin);
    return;
  }
  // An array of a 16-bit type would be initialised.
  using Raw = std::conditional_t<Narrow<S>, std::uint16_t, S>;
  alignas(kCacheLine) std::array<Raw, kMostDeferredBytes / sizeof(S)> held;
  const bool defers = writing == Writing::deferred && size <= std::ssize(held);
  S* const to = defers ? reinterpret_cast<S*>(held.data()) : row + begin;
  const Index last = size - kStep;
  const auto overlapping = value(begin + last, kStep);
  for (Index i = 0; i < last; i += kStep) store_narrowed(value(begin + i, kStep), to + i);
  store_narrowed(overlapping, to + last);
  for (Index i = 0; defers && i < size; i += kLanes<Raw>)
    hn::Stream(load(held.data() + i), Tag<Raw>(), reinterpret_cast<Raw*>(row + begin + i));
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
