#include "ops/conv/cpu/winograd/guard_kernels.h"

#include <bit>
#include <limits>

#include "core/cache.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/cpu/winograd/guard_kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

template <class T>
T peak(const T* values, Index count) {
  auto peaks = zeros<T>();
  for_vectors<T>(count, [&](Index i, Index lanes)
                            GRADINE_INLINE { peaks = peak_with(peaks, load(values + i, lanes)); });
  return peak_of_lanes(peaks);
}

template <class T>
void raise_peaks(const T* pixels, std::span<const Index> offsets, Index channels, T* peaks) {
  for_vectors<T>(channels, [&](Index c, Index count) GRADINE_INLINE {
    auto raised = load(peaks + c, count);
    for (const Index offset : offsets) raised = peak_with(raised, load(pixels + offset + c, count));
    store(raised, peaks + c, count);
  });
}

template <class T>
bool has_large(const T* values, Index count, T limit, Index wanted) {
  for (Index i = 0; i < count && wanted > 0; i += kLanes<T>) {
    const auto magnitudes = hn::Abs(load(values + i, std::min(count - i, kLanes<T>)));
    wanted -= static_cast<Index>(hn::CountTrue(Tag<T>(), hn::Not(magnitudes <= splat(limit))));
  }
  return wanted <= 0;
}

/// The lanes of `count` filters that have at each tap two input channels beside which the filter's
/// peak is no outlier.
template <class T>
HWY_INLINE auto are_even(const FilterBlock<T>& filters, const T* first, Index count,
                         bool& has_zero) {
  const auto ceiling = splat(static_cast<T>(kLargestOperand));
  auto peaks = zeros<T>();
  auto least = ceiling;
  auto weakest_tap = ceiling;
  for (const Index tap : filters.taps) {
    auto largest = zeros<T>();
    auto second = zeros<T>();
    for (Index i = 0; i < filters.ins; ++i) {
      const auto magnitudes = hn::Abs(load(first + tap + i * filters.in_stride, count));
      least = hn::Min(least, magnitudes);
      second = hn::Max(second, hn::Min(largest, magnitudes));
      largest = peak_with(largest, magnitudes);
    }
    peaks = peak_with(peaks, largest);
    weakest_tap = hn::Min(weakest_tap, second);
  }
  const auto limit = hn::Min(weakest_tap * splat(static_cast<T>(kOutlierRatio)), ceiling);
  has_zero |= !hn::AllFalse(Tag<T>(), hn::And(least == zeros<T>(), hn::FirstN(Tag<T>(), count)));
  return peaks < limit;
}

/// Whether one of `count` filters is a box, whose taps are all alike, or is made of multiples of
/// 1/256, as whole numbers and binomial filters are.
template <class T>
HWY_INLINE bool any_counts(const FilterBlock<T>& filters, const T* first, Index count) {
  auto is_box = hn::FirstN(Tag<T>(), count);
  auto is_coarse = is_box;
  for (Index i = 0; i < filters.ins; ++i, first += filters.in_stride) {
    for (const Index tap : filters.taps) {
      const auto weights = load(first + tap, count);
      const auto scaled = weights * splat(T{256});
      is_box = hn::And(is_box, weights == load(first, count));
      is_coarse = hn::And(is_coarse, scaled == hn::Floor(scaled));
    }
    if (hn::AllFalse(Tag<T>(), hn::Or(is_box, is_coarse))) return false;
  }
  return true;
}

template <class T>
bool are_ordinary(const FilterBlock<T>& filters, bool& has_zero) {
  bool ordinary = true;
  for_vectors<T>(filters.outs, [&](Index o, Index count) GRADINE_INLINE {
    const T* const first = filters.data + o;
    const auto uneven =
        hn::AndNot(are_even(filters, first, count, has_zero), hn::FirstN(Tag<T>(), count));
    ordinary = ordinary && hn::AllFalse(Tag<T>(), uneven) && !any_counts(filters, first, count);
  });
  return ordinary;
}

/// An entry errs by up to 6e-7 of the peak of its points. On normal data, that peak is some 4 times
/// the entry's deviation, so one entry in 160 is below the limit. The largest possible term counts
/// as well, for points in which the terms have cancelled and left only their errors.
template <class T>
HWY_INLINE Vec<T> limits_for(Vec<T> point_peaks, Vec<T> term_peaks) {
  const auto limits = point_peaks * splat(T{0x1p-9}) + term_peaks * splat(T{0x1p-14});
  const auto ceiling = splat(static_cast<T>(kLargestOperand * kLargestOperand));
  return hn::IfThenElse(limits < ceiling, limits, splat(std::numeric_limits<T>::quiet_NaN()));
}

template <class T>
void find_small(const GradientRow<T>& row, SmallEntries<T>& small) {
  const Tag<typename SmallEntries<T>::Bits> words;
  small.outs = 0;
  for_vectors<T>(row.outs, [&](Index o, Index count) GRADINE_INLINE {
    const auto limits = limits_for<T>(load(row.point_peaks + o, count),
                                      splat(row.x_peak) * load(row.dy_peaks + o, count));
    auto taps = hn::Zero(words);
    auto bit = hn::Set(words, 1);
    for (const Index tap : row.taps) {
      const auto reaches = hn::Abs(load(row.entries + tap + o, count)) >= limits;
      taps = hn::Or(taps, hn::IfThenZeroElse(hn::RebindMask(words, reaches), bit));
      bit = bit + bit;
    }
    store(limits, &small.limits[o]);
    store(taps, &small.taps[o]);
    std::array<std::uint8_t, 8> lanes{};
    hn::StoreMaskBits(words, hn::And(taps > hn::Zero(words), hn::FirstN(words, count)),
                      lanes.data());
    small.outs |= (lanes[0] | std::uint64_t{lanes[1]} << 8U) << o;
  });
}

/// The pixels of a tile that lie inside the tensor, among those that one half of a `PixelSet` has.
/// A vector's lane holds such a half.
template <class T>
class HalfTile {
 public:
  using Bits = hwy::MakeUnsigned<T>;

  HalfTile(const NonzeroSearch<T>& search, const WinogradTile& tile, int half) {
    for (auto bits = static_cast<std::uint32_t>(pixel_set(tile.rows, tile.columns) >> (32 * half));
         bits != 0; bits &= bits - 1, ++count_) {
      const unsigned bit = 32 * half + std::countr_zero(bits);
      pixels_[count_] = search.pixels + (tile.offset + bit / kBitsARow * search.row_stride +
                                         bit % kBitsARow * search.column_stride);
      bits_[count_] = bits & -bits;
    }
  }

  /// Prefetches what lies `ahead` bytes further on.
  HWY_INLINE void find_nonzeros(Index channel, Index count, Index ahead, Bits* to) const {
    const Tag<Bits> words;
    auto found = hn::Zero(words);
    for (int i = 0; i < count_; ++i) {
      prefetch(reinterpret_cast<std::uintptr_t>(pixels_[i] + channel) + ahead);
      const auto is_zero = hn::RebindMask(words, load(pixels_[i] + channel, count) == zeros<T>());
      found = hn::IfThenElse(is_zero, found, hn::Or(found, splat(bits_[i])));
    }
    store(found, to);
  }

 private:
  std::array<const T*, 32> pixels_;
  std::array<Bits, 32> bits_;
  int count_ = 0;
};

template <class T>
void find_nonzeros(const NonzeroSearch<T>& search) {
  const Index tiles = std::ssize(search.tiles);
  for (Index t = 0; t < tiles; ++t) {
    const WinogradTile& tile = search.tiles[t];
    const Index ahead =
        (search.tiles[std::min(t + 1, tiles - 1)].offset - tile.offset) * Index{sizeof(T)};
    const HalfTile<T> top(search, tile, 0);
    const HalfTile<T> bottom(search, tile, 1);
    for_vectors<T>(search.channels, [&](Index c, Index count) GRADINE_INLINE {
      std::array<typename HalfTile<T>::Bits, kLanes<T>> low;
      std::array<typename HalfTile<T>::Bits, kLanes<T>> high;
      top.find_nonzeros(c, count, ahead, low.data());
      bottom.find_nonzeros(c, count, ahead, high.data());
      PixelSet* sets = search.sets + c * search.pitch + t;
      for (Index lane = 0; lane < count; ++lane, sets += search.pitch)
        *sets = low[lane] | PixelSet{high[lane]} << 32U;
    });
  }
}

Index find_overlap(const PixelSet* x, const PixelSet* dy, int shift, Index first, Index end) {
  const Tag<PixelSet> sets;
  const auto overlaps = [&](Index count) GRADINE_INLINE {
    const auto shared =
        hn::And(hn::ShiftRightSame(load(x + first, count), shift), load(dy + first, count));
    return hn::FindFirstTrue(sets, hn::Not(shared == hn::Zero(sets)));
  };
  for (; first + kLanes<PixelSet> <= end; first += kLanes<PixelSet>) {
    if (const Index lane = overlaps(kLanes<PixelSet>); lane >= 0) return first + lane;
  }
  const Index lane = first < end ? overlaps(end - first) : -1;
  return lane >= 0 ? first + lane : end;
}

template <class T>
constexpr WinogradGuardKernels<T> kWinogradGuardKernels{
    peak<T>,       raise_peaks<T>,   has_large<T>, are_ordinary<T>,
    find_small<T>, find_nonzeros<T>, find_overlap};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(WinogradGuardKernels, kWinogradGuardKernels);
}  // namespace gradine
#endif
