#include "ops/pool/planar_kernels.h"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pool/planar_kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

using pool::kPlanesAtOnce;
using pool::Sheet;

using Floats = Vec<float>;
using Integers = Vec<std::int32_t>;
constexpr Index kWidth = kLanes<float>;

template <class Item>
using PerPlane = std::array<Item, kPlanesAtOnce>;

template <class Body>
HWY_INLINE void each_plane(const Body& body) {
  unrolled<kPlanesAtOnce>(body);
}

HWY_INLINE Integers splat_index(Index index) { return splat(static_cast<std::int32_t>(index)); }

/// Every `kStride`th element. It reads `kStride` whole vectors.
template <int kStride, class T>
HWY_INLINE Vec<T> load_every(const T* from) {
  if constexpr (kStride == 1 || kLanes<T> == 1) {
    return load(from);
  } else {
    return ConcatEven(Tag<T>(), load(from + kLanes<T>), load(from));
  }
}

/// Writes `count` elements that take turns from the vectors.
template <std::size_t kPhases>
HWY_INLINE void store_phases(const std::array<Floats, kPhases>& phases, float* to, Index count) {
  if constexpr (kPhases == 1) {
    store(phases[0], to, count);
  } else {
    std::array<float, 2 * kWidth> both;
    const bool whole = count == 2 * kWidth;
    hn::StoreInterleaved2(phases[0], phases[1], Tag<float>(), whole ? to : both.data());
    if (!whole) std::copy_n(both.data(), count, to);
  }
}

/// The tensor of sources, and the planes in it that are being pooled.
struct Planes {
  const float* tensor;
  Index size;
  PerPlane<const float*> starts{};
  /// From the pixel `lowest` on, the loads at this many stay within the tensor in every plane.
  Index lowest = 0;
  std::uint64_t safe = 0;

  /// What `load_every` gives in each plane, with zeros beyond the ends of the tensor.
  HWY_NOINLINE void copy(Index pixel, Index stride, float* lanes) const {
    for (const float* const start : starts) {
      for (Index i = 0, at = start - tensor + pixel; i < kWidth; ++i, at += stride) {
        *lanes++ = at >= 0 && at < size ? tensor[at] : 0;
      }
    }
  }
};

/// A vector of targets in one row of each plane.
struct Spot {
  const Planes& planes;
  const Span& height;
  Index column;
};

/// Calls `add(values, tap, inside, pixels)` for the sources of a spot, from the last to the first.
/// `values(plane)` loads them. Lanes are not `inside` where they miss the row, and hold anything.
template <int kStride, class Add>
HWY_INLINE void for_sources(const Sheet& sheet, const Spot& spot, const Add& add) {
  const Planes& planes = spot.planes;
  const Span& taps = sheet.slide.taps;
  const Index step = sheet.slide.step;
  const Index column = spot.column * kStride + taps.first + (taps.count - 1) * step;
  const Integers lanes = hn::Iota(Tag<std::int32_t>(), 0);
  const Integers last = (kStride == 1 ? lanes : lanes + lanes) + splat_index(column);
  const Integers width = splat_index(sheet.slide.sources);
  for (Index d = sheet.depth.count - 1; d >= 0; --d) {
    const Index top = sheet.depth.first + d * sheet.steps[0] + spot.height.first;
    for (Index row = top + spot.height.count * sheet.steps[1]; row > top;) {
      row -= sheet.steps[1];
      Integers columns = last;
      for (Index tap = taps.count - 1, pixel = row + column; tap >= 0; --tap, pixel -= step) {
        const auto inside =
            hn::RebindMask(Tag<float>(), hn::AndNot(columns < splat(0), columns < width));
        const Integers pixels = columns + splat_index(row);
        columns -= splat_index(step);
        if (HWY_LIKELY(static_cast<std::uint64_t>(pixel - planes.lowest) < planes.safe)) {
          add([&](int p) GRADINE_INLINE { return load_every<kStride>(planes.starts[p] + pixel); },
              tap, inside, pixels);
        } else {
          std::array<float, kPlanesAtOnce * kWidth> copies;
          planes.copy(pixel, kStride, copies.data());
          add([&](int p) GRADINE_INLINE { return load(&copies[p * kWidth]); }, tap, inside, pixels);
        }
      }
    }
  }
}

/// Calls `fold(spot, targets, count)` along a row. It writes `count` elements past each offset of
/// `targets`. The last spot overlaps its neighbour, or spills into the `room` that later rows fill.
template <int kSourceStride, int kTargetStride, class Fold>
HWY_INLINE void for_spots_in_row(const Sheet& sheet, const Planes& planes, const Span& height,
                                 const PerPlane<Index>& targets, Index room, const Fold& fold) {
  constexpr Index kStep = kTargetStride * kWidth;
  const Index end = sheet.first_column + sheet.columns;
  const Index last = std::max(round_up(end - kStep, kTargetStride), sheet.first_column);
  // Rows are read out of order, which the processor does not follow. A spot uses up about this many
  // sources, and asks for as many that lie a kilobyte past its box.
  constexpr Index kUsed = kWidth * kSourceStride * kSourceStride;
  Index ahead = sheet.depth.first + height.first + height.count * sheet.steps[1] + 256;
  for (Index next = sheet.first_column; next < end; next += kStep, ahead += kUsed) {
    unrolled<kTargetStride == 1 ? ceil_div(kUsed * sizeof(float), kCacheLine) : 0>(
        [&](Index line) GRADINE_INLINE {
          each_plane([&](int p) GRADINE_INLINE {
            __builtin_prefetch(planes.starts[p] + ahead + line * kCacheLine / sizeof(float));
          });
        });
    const Index column = std::min(next, last);
    fold(Spot{planes, height, column / kTargetStride}, targets,
         std::min(kStep, std::max(end, room) - column));
  }
}

/// The same for a sheet. Planes that are left over are filled up with one that is done again.
template <int kSourceStride, int kTargetStride, class Fold>
HWY_INLINE void for_spots(const Sheet& sheet, const float* from, const Fold& fold) {
  const Index apart = ceil_div(sheet.planes, kPlanesAtOnce);
  const Index pitch = sheet.slide.targets;
  for (Index first = 0; first < apart; ++first) {
    Planes planes{from, sheet.all_sources};
    PerPlane<Index> targets;
    each_plane([&](int p) GRADINE_INLINE {
      const Index plane = sheet.first_plane + std::min(first + p * apart, sheet.planes - 1);
      planes.starts[p] = from + plane * sheet.source_plane;
      targets[p] = plane * sheet.target_plane + sheet.first_row;
    });
    const Index reach = planes.starts.back() - planes.starts.front() + kSourceStride * kWidth;
    planes.lowest = from - planes.starts.front();
    planes.safe = std::max<Index>(planes.size - reach + 1, 0);

    Index room = sheet.columns == pitch ? std::ssize(sheet.heights) * pitch : 0;
    for (const Span& height : sheet.heights) {
      for_spots_in_row<kSourceStride, kTargetStride>(sheet, planes, height, targets, room, fold);
      each_plane([&](int p) GRADINE_INLINE { targets[p] += pitch; });
      room -= pitch;
    }
  }
}

/// The sheet is copied, since for all the compiler knows a vector store might change it.
template <int kSourceStride, int kTargetStride>
void average_sheet(const Sheet& given, const float* divisors, const float* from, float* to) {
  const Sheet sheet = given;
  const auto each_phase = [](const auto& body) GRADINE_INLINE { unrolled<kTargetStride>(body); };
  for_spots<kSourceStride, kTargetStride>(
      sheet, from, [&](const Spot& spot, const auto& targets, Index count) GRADINE_INLINE {
        PerPlane<std::array<Floats, kTargetStride>> sums;
        each_plane([&](int p) GRADINE_INLINE {
          each_phase([&](int phase) GRADINE_INLINE { sums[p][phase] = zeros<float>(); });
        });
        for_sources<kSourceStride>(
            sheet, spot, [&](const auto& values, Index tap, auto inside, Integers) GRADINE_INLINE {
              each_phase([&](int phase) GRADINE_INLINE {
                if (kTargetStride == 2 &&
                    (phase == 0 ? tap >= sheet.slide.even_end : tap < sheet.slide.odd_begin))
                  return;
                each_plane([&](int p) GRADINE_INLINE {
                  sums[p][phase] += hn::IfThenElseZero(inside, values(p));
                });
              });
            });

        Floats divisor = splat(static_cast<float>(sheet.depth.divisor * spot.height.divisor));
        if (divisors != nullptr) divisor *= load(divisors + spot.column - sheet.first_column);
        each_plane([&](int p) GRADINE_INLINE {
          each_phase([&](int phase) GRADINE_INLINE { sums[p][phase] /= divisor; });
          float* const target = to + targets[p] + spot.column * kTargetStride;
          if (kTargetStride == 2) __builtin_prefetch(target + 256);
          store_phases(sums[p], target, count);
        });
      });
}

/// Going backwards, a tie wins and so does anything against -∞, but nothing against NaN.
template <int kStride, bool kWithPositions>
void max_sheet(const Sheet& given, const float* x, float* y, std::int32_t* positions) {
  const Sheet sheet = given;
  for_spots<kStride, 1>(
      sheet, x, [&](const Spot& spot, const auto& targets, Index count) GRADINE_INLINE {
        PerPlane<Floats> best;
        PerPlane<Integers> where;
        each_plane([&](int p) GRADINE_INLINE {
          best[p] = splat(-std::numeric_limits<float>::infinity());
          where[p] = splat(0);
        });
        for_sources<kStride>(
            sheet, spot,
            [&](const auto& values, Index, auto inside, Integers pixels) GRADINE_INLINE {
              each_plane([&](int p) GRADINE_INLINE {
                const Floats value = values(p);
                const auto wins = hn::AndNot(hn::Or(value < best[p], hn::IsNaN(best[p])), inside);
                best[p] = hn::IfThenElse(wins, value, best[p]);
                where[p] =
                    hn::IfThenElse(hn::RebindMask(Tag<std::int32_t>(), wins), pixels, where[p]);
              });
            });
        each_plane([&](int p) GRADINE_INLINE {
          store(best[p], y + targets[p] + spot.column, count);
          if constexpr (kWithPositions)
            store(where[p], positions + targets[p] + spot.column, count);
        });
      });
}

constexpr pool::PlanarKernels kPlanarKernels{
    .average = {average_sheet<1, 1>, average_sheet<2, 1>},
    .spread = average_sheet<1, 2>,
    .max = {max_sheet<1, false>, max_sheet<2, false>},
    .max_with_positions = {max_sheet<1, true>, max_sheet<2, true>}};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine::pool {
const PlanarKernels& PlanarKernels::get(Isa isa) { GRADINE_RETURN_KERNELS(kPlanarKernels); }
}  // namespace gradine::pool
#endif
