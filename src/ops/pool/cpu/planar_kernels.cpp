#include "ops/pool/cpu/planar_kernels.h"

#include "core/cache.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pool/cpu/planar_kernels.cpp"
#include <hwy/foreach_target.h>

#include "ops/pool/cpu/folds-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

using namespace planar;
using pool::kPlanesAtOnce;
using pool::Sheet;

constexpr Index kWidth = kLanes<float>;
/// How many elements ahead memory is asked for. The rows of a window are read side by side, which
/// the processor does not follow.
constexpr Index kAhead = 12 * kLine;

template <class Item>
using PerPlane = std::array<Item, kPlanesAtOnce>;

template <class Body>
HWY_INLINE void each_plane(const Body& body) {
  unrolled<kPlanesAtOnce>(body);
}

HWY_INLINE void prefetch_planes(const float* first, Index gap) {
  each_plane([&](int p) GRADINE_INLINE { prefetch(first + kAhead + p * gap); });
}

/// Writes `count` elements that take turns from the two vectors.
HWY_INLINE void store_in_turn(Floats even, Floats odd, float* to, Index count) {
  std::array<float, 2 * kWidth> both;
  const bool whole = count == 2 * kWidth;
  hn::StoreInterleaved2(even, odd, Tag<float>(), whole ? to : both.data());
  if (!whole) std::copy_n(both.data(), count, to);
}

/// How a sheet's rows lie in lines.
struct Lines {
  /// Lines come in batches of about this many elements, since a load that spans two stores waits
  /// until both have reached the cache.
  static constexpr Index kBatch = 256;

  explicit Lines(const Sheet& sheet) {
    const pool::Slide& slide = sheet.slide;
    const auto start = [&](Index target) {
      return target / slide.target_stride * slide.source_stride + slide.taps.first;
    };
    const Index begin = start(sheet.first_column);
    const Index reach = (slide.taps.count - 1) * slide.step + 1;
    const Index end = start(sheet.first_column + sheet.columns - 1) + reach;
    first = std::max<Index>(begin, 0);
    count = std::max<Index>(std::min(end, slide.sources) - first, 0);
    margin = std::min(first, end) - begin;
    pitch = round_up(end - begin + 1, kWidth) + (count < kWidth ? kWidth : 0);
    rows = std::min<Index>(ceil_div(kBatch, pitch), std::ssize(sheet.heights));
  }

  /// The columns of sources that exist and that a tap reaches, and the padding before them.
  Index first;
  Index count;
  Index margin;
  /// From line to line, and the lines in a batch.
  Index pitch;
  Index rows;
};

/// Folds the rows of the windows of `heights` into lines. The planes lie `gap` apart. The last
/// vector of a row overlaps its neighbour, unless the row is `kShort` of a whole one.
template <class Fold, bool kShort>
HWY_NOINLINE void fill_lines(const Sheet& sheet, const Lines& lines, std::span<const Span> heights,
                             const float* plane, Index gap, float* line) {
  const Index count = kShort ? lines.count % kWidth : kWidth;
  const Index last = lines.count - count;
  const Index row_step = sheet.steps[1];
  const Index pace = sheet.pace;
  line += lines.margin;
  for (const Span& height : heights) {
    const Index top = sheet.depth.first + height.first + lines.first;
    const Index rows = sheet.depth.count * height.count;
    for (Index j = 0;; j = std::min(j + kWidth, last)) {
      Index pixel = top + j;
      const auto source = [&](int p) GRADINE_INLINE {
        return Fold::take(
            load(plane + pixel + p * gap, count),
            hn::Iota(Tag<std::int32_t>(), 0) + splat(static_cast<std::int32_t>(pixel)));
      };
      PerPlane<typename Fold::Item> items;
      each_plane([&](int p) GRADINE_INLINE { items[p] = rows > 0 ? source(p) : Fold::none(); });
      for (Index row = 1; row < rows; ++row) {
        pixel += row_step;
        if (HWY_UNLIKELY(row >= height.count) && row % height.count == 0) {
          pixel += sheet.steps[0] - height.count * row_step;
        }
        each_plane([&](int p) GRADINE_INLINE { items[p] = Fold::below(items[p], source(p)); });
      }
      unrolled<ceil_div(2 * kWidth, kLine)>([&](int i) GRADINE_INLINE {
        prefetch_planes(plane + pixel + j * (pace - 1) + i * kLine, gap);
      });
      each_plane([&](int p) GRADINE_INLINE {
        Fold::put(items[p], line + j + p * kPlaneSize);
        if (kShort) Fold::put(Fold::none(), line + count + p * kPlaneSize);
      });
      if (j == last) break;
    }
    line += lines.pitch;
  }
}

/// Joins `taps` columns that lie `step` apart, for a vector of windows in each plane's line.
/// GCC 12 keeps the result in registers only if its variable is not const.
template <class Fold, int kStride>
HWY_INLINE auto fold_taps(const float* at, Index taps, Index step) {
  const auto column = [&](int p) GRADINE_INLINE {
    return Fold::template get<kStride>(at + p * kPlaneSize);
  };
  PerPlane<typename Fold::Item> items;
  each_plane([&](int p) GRADINE_INLINE { items[p] = taps > 0 ? column(p) : Fold::none(); });
  for (Index tap = 1; tap < taps; ++tap) {
    at += step;
    each_plane([&](int p) GRADINE_INLINE { items[p] = Fold::beside(items[p], column(p)); });
  }
  return items;
}

/// Lines that are ready, and the rows of targets that they give.
struct Batch {
  std::span<const Span> heights;
  const float* line;
  Index pitch;
  /// The first target's offset in the first plane, and the gap between planes.
  Index target;
  Index gap;
  /// The elements from the first target on that are written now or later, and so may be spilled on.
  Index writable;
};

/// Calls `finish(line, target, column, count)` for vectors of windows along a batch's rows, after
/// `start(height)` for each. The last of a row spills over if it may: a part of a vector costs more
/// than a whole one.
template <int kSourceStride, int kTargetStride, class Start, class Finish>
HWY_INLINE void for_windows(const Sheet& sheet, const Batch& batch, const Start& start,
                            const Finish& finish) {
  constexpr Index kStep = kTargetStride * kWidth;
  const Index columns = sheet.columns;
  const Index pitch = sheet.slide.targets;
  const float* line = batch.line;
  Index target = batch.target;
  Index writable = batch.writable;
  for (const Span& height : batch.heights) {
    start(height);
    const Index own = columns < pitch ? columns : writable;
    const Index whole = std::min(columns, own - kStep + 1);
    Index j = 0;
    const float* at = line;
    for (; j < whole; j += kStep, at += kSourceStride * kWidth) finish(at, target + j, j, kStep);
    if (j < columns) finish(at, target + j, j, (columns - j) % kStep);
    line += batch.pitch;
    target += pitch;
    writable -= pitch;
  }
}

/// Fills lines from the sheet's sources, and calls `slide(batch)` for them. Planes that are left
/// over take rounds of their own, in which the others are done again.
template <class Fold, class Slide>
HWY_INLINE void for_batches(const Sheet& sheet, const float* from, const Slide& slide) {
  alignas(kCacheLine) std::array<float, Fold::kArrays * kArraySize> lines_of_planes;
  float* const line = lines_of_planes.data();
  const Lines lines(sheet);
  for (Index at = 0; at < lines.rows * lines.pitch + 2 * kWidth; at += kWidth) {
    each_plane([&](int p) GRADINE_INLINE { Fold::put(Fold::none(), line + at + p * kPlaneSize); });
  }
  const auto fill = lines.count < kWidth ? fill_lines<Fold, true> : fill_lines<Fold, false>;
  const Index rows = std::ssize(sheet.heights);
  const Index pitch = sheet.slide.targets;
  const Index apart = sheet.planes / kPlanesAtOnce;
  const Index end = sheet.first_plane + sheet.planes - (kPlanesAtOnce - 1) * apart;
  for (Index plane = sheet.first_plane; plane < end; ++plane) {
    const bool goes_on = rows * pitch == sheet.target_plane && plane + 1 < end;
    const Index writable = rows * pitch * (goes_on ? 2 : 1);
    const Index corner = plane * sheet.target_plane + sheet.first_row + sheet.first_column;
    for (Index row = 0; row < rows; row += lines.rows) {
      const auto heights = sheet.heights.subspan(row, std::min(lines.rows, rows - row));
      fill(sheet, lines, heights, from + plane * sheet.source_plane, apart * sheet.source_plane,
           line);
      slide(Batch{heights, line, lines.pitch, corner + row * pitch, apart * sheet.target_plane,
                  writable - row * pitch});
    }
  }
}

template <int kSourceStride, int kTargetStride>
HWY_NOINLINE void average_batch(const Sheet& sheet, const Batch& batch, const float* divisors,
                                float* to) {
  const pool::Slide slide = sheet.slide;
  const Index gap = batch.gap;
  Floats shared = splat(1.0F);
  const auto start = [&](const Span& height) GRADINE_INLINE {
    shared = splat(static_cast<float>(sheet.depth.divisor * height.divisor));
  };
  for_windows<kSourceStride, kTargetStride>(
      sheet, batch, start,
      [&](const float* line, Index target, Index j, Index count) GRADINE_INLINE {
        const Floats divisor = divisors != nullptr ? shared * load(divisors + j) : shared;
        float* const first = to + target;
        if constexpr (kTargetStride == 1) {
          auto sums = fold_taps<Sum, kSourceStride>(line, slide.taps.count, 1);
          each_plane([&](int p)
                         GRADINE_INLINE { store(sums[p] / divisor, first + p * gap, count); });
        } else {
          prefetch_planes(first, gap);
          auto even = fold_taps<Sum, 1>(line, slide.even_end, 1);
          auto odd =
              fold_taps<Sum, 1>(line + slide.odd_begin, slide.taps.count - slide.odd_begin, 1);
          each_plane([&](int p) GRADINE_INLINE {
            store_in_turn(even[p] / divisor, odd[p] / divisor, first + p * gap, count);
          });
        }
      });
}

template <class Fold, int kStride>
HWY_NOINLINE void max_batch(const Sheet& sheet, const Batch& batch, float* y,
                            std::int32_t* positions) {
  const Index taps = sheet.slide.taps.count;
  const Index step = sheet.slide.step;
  const Index gap = batch.gap;
  for_windows<kStride, 1>(
      sheet, batch, [](const Span&) {},
      [&](const float* line, Index target, Index, Index count) GRADINE_INLINE {
        auto best = fold_taps<Fold, kStride>(line, taps, step);
        each_plane([&](int p) GRADINE_INLINE {
          if constexpr (std::is_same_v<Fold, Winner>) {
            store(best[p].value, y + target, count);
            store(Winner::position(best[p]), positions + target, count);
          } else {
            store(best[p], y + target, count);
          }
          target += gap;
        });
      });
}

template <int kSourceStride, int kTargetStride>
void average_sheet(const Sheet& sheet, const float* divisors, const float* from, float* to) {
  for_batches<Sum>(sheet, from, [&](const Batch& batch) GRADINE_INLINE {
    average_batch<kSourceStride, kTargetStride>(sheet, batch, divisors, to);
  });
}

template <class Fold, int kStride>
void max_sheet(const Sheet& sheet, const float* x, float* y, std::int32_t* positions) {
  for_batches<Fold>(sheet, x, [&](const Batch& batch) GRADINE_INLINE {
    max_batch<Fold, kStride>(sheet, batch, y, positions);
  });
}

/// The divisions run on across the rows, so they fill their vectors however short those are.
void enlarge(const float* from, Index rows, Index width, Index copies, float divisor, float* to) {
  alignas(kCacheLine) std::array<float, 2 * pool::kMostColumns + kWidth> lines;
  for_vectors<float>(rows * width, [&](Index j, Index count) GRADINE_INLINE {
    prefetch(from + j + pool::kMostColumns);
    Floats shares = load(from + j, count) / splat(divisor);
    hn::StoreInterleaved2(shares, shares, Tag<float>(), &lines[2 * j]);
  });
  const Index length = 2 * width;
  // The rows' last vectors go first, since they spill onto the next row.
  for (Index j = (length - 1) / kWidth * kWidth; j >= 0; j -= kWidth) {
    float* target = to + j;
    for (Index row = 0; row < rows; ++row) {
      const Floats shares = load(&lines[row * length + j]);
      for (Index copy = 0; copy < copies; ++copy, target += length) store(shares, target);
    }
  }
}

constexpr pool::PlanarKernels kPlanarKernels{
    .average = {average_sheet<1, 1>, average_sheet<2, 1>},
    .spread = average_sheet<1, 2>,
    .enlarge = enlarge,
    .max = {max_sheet<Greatest, 1>, max_sheet<Greatest, 2>},
    .max_with_positions = {max_sheet<Winner, 1>, max_sheet<Winner, 2>}};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine::pool {
const PlanarKernels& PlanarKernels::get(Isa isa) { GRADINE_RETURN_KERNELS(kPlanarKernels); }
}  // namespace gradine::pool
#endif
