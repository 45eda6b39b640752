// Loops over a contiguous row that end on a whole vector where they can. Without masked loads, a
// part of a vector costs as much as dozens of whole ones, and short rows would feel that.
#include "core/cache.h"
#include "cpu/simd/vector-inl.h"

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
template <class T, class Value>
HWY_INLINE void write_row(T* row, Index begin, Index end, Writing writing, const Value& value) {
  const Index size = end - begin;
  if ((past_line(row + begin) | past_line(row + end)) != 0) writing = Writing::cached;
  if (size < kLanes<T>) return store(value(begin, size % kLanes<T>), row + begin, size % kLanes<T>);
  if (writing == Writing::streamed) {
    for (; begin < end; begin += kLanes<T>)
      hn::Stream(value(begin, kLanes<T>), Tag<T>(), row + begin);
    return;
  }
  alignas(kCacheLine) std::array<T, kMostDeferredBytes / sizeof(T)> held;
  const bool defers = writing == Writing::deferred && size <= std::ssize(held);
  T* const to = defers ? held.data() : row + begin;
  const Index last = size - kLanes<T>;
  const Vec<T> overlapping = value(begin + last, kLanes<T>);
  for (Index i = 0; i < last; i += kLanes<T>) store(value(begin + i, kLanes<T>), to + i);
  store(overlapping, to + last);
  for (Index i = 0; defers && i < size; i += kLanes<T>)
    hn::Stream(load(to + i), Tag<T>(), row + begin + i);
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
