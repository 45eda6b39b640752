#include "ops/conv/cpu/grouped/kernels.h"

#include "core/cache.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/cpu/grouped/kernels.cpp"
#include <hwy/foreach_target.h>

#include "ops/conv/cpu/grouped/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

/// Slides and narrow lines are most of this file's code, so only vectors of f32 get them.
template <class T>
constexpr bool kTuned = std::is_same_v<T, float> && kLanes<T> > 1;

/// The most pixels in a tile that leave so many registers free. Eight already keep two multiply-add
/// units busy, and each size is more code.
constexpr int pixels_beside(int registers, int vectors) {
  return std::clamp((kRegisters - registers) / vectors, 1, 8);
}

HWY_INLINE void fetch(BandPrefetcher& ahead, Index pixels) {
  const char* next = ahead.next;
  for (ahead.due += pixels * ahead.step; next < ahead.due; next += kCacheLine) {
    GRADINE_UNROLL
    for (int i = 0; i < BandPrefetcher::kStreams; ++i) {
      prefetch<Level::l2>(reinterpret_cast<std::uintptr_t>(next + i * ahead.gap));
    }
  }
  ahead.next = next;
}

/// Prefetches as much of the next band as one line of so many pixels is of this one.
HWY_NOINLINE void fetch(BandPrefetchers& ahead, Index pixels) {
  fetch(ahead.x, pixels);
  fetch(ahead.y, pixels);
}

/// Asks for the line after a tile's, in each of its pixels. It is due a few rows later, and would
/// otherwise keep that tile waiting for L2 or L3.
template <int kPixels, class T>
HWY_INLINE void fetch_next_line(const T* line, Index step) {
  GRADINE_UNROLL
  for (int i = 0; i < kPixels; ++i, line = opaque(line + step)) prefetch(line + kLineChannels<T>);
}

/// Calls `kind.tile<kPixels>(run, row, x, y, w, bias)` for each line of each tile of a run.
template <class Kind, int kPixels, class T>
HWY_NOINLINE void run_tiles(const TileRun<T>& shared) {
  // No vector store can alias a copy, so what follows from it is worked out only once.
  const TileRun<T> run = shared;
  const Kind kind(run);
  static constexpr std::array<T, kLineChannels<T>> kNoBias{};
  for (Index pixel = 0; pixel < run.tiles * kPixels; pixel += kPixels) {
    T* w = run.w;
    for (const Index channel : run.lines) {
      const T* const x = opaque(run.x + pixel * run.x_step + channel);
      T* const y = opaque(run.y + pixel * run.y_step + channel);
      const T* const bias = run.bias != nullptr ? run.bias + channel : kNoBias.data();
      for (const TileRow& row : run.rows) {
        if (run.ahead != nullptr) fetch(*run.ahead, kPixels);
        kind.template tile<kPixels>(run, row, x + row.x, y + row.y, w + row.w, bias);
      }
      w += run.ring * run.rotation_size;
    }
  }
}

/// The general microkernel, for any slides and any number of rotations.
template <class Line, bool kGradient>
class AnySlides {
  /// Three taps need fewer loads than multiplications, and more would leave too few sums.
  static constexpr int kMostTaps = kTuned<typename Line::T> && Line::kFull ? 3 : 1;
  static constexpr int kMostPixels = pixels_beside(kMostTaps + 1, Line::kVectors);

 public:
  using T = typename Line::T;
  static constexpr TileLimits kLimits{kMostTaps, 1, true, 1, kMostPixels, kMostPixels};

  explicit HWY_INLINE AnySlides(const TileRun<T>&) {}

  template <int kPixels>
  HWY_INLINE void tile(const TileRun<T>& run, const TileRow& row, const T* x, T* y, T* w,
                       const T* bias) const {
    LineTile<Line, kPixels, Line::kVectors, kGradient> tile;
    kGradient ? tile.read(y, run.y_step) : tile.fill(bias);
    const std::span slides(run.slides + row.first_layer * run.layer_slides,
                           run.slides + row.last_layer * run.layer_slides);
    for (Index rotation = 1; rotation <= run.ring; ++rotation, w += run.rotation_size) {
      if (run.ring > 1) tile.rotate(rotation, run.ring);
      for (const Slide& slide : slides) take(tile, run, slide, row.kernel_rows, x, w);
    }
    if constexpr (!kGradient) tile.write(y, run.y_step, run.non_temporal);
  }

 private:
  template <int kTaps = kMostTaps, class Tile>
  static HWY_INLINE void take(Tile& tile, const TileRun<T>& run, const Slide& slide, Index rows,
                              const T* x, T* w) {
    if constexpr (kTaps > 1) {
      if (slide.taps < kTaps) return take<kTaps - 1>(tile, run, slide, rows, x, w);
    }
    tile.template slide<kTaps>(run, rows, run.x_step, slide.padding, x + slide.x, w + slide.w);
  }
};

/// The microkernel for one slide that is the whole kernel row. With `kRotates` it also rotates
/// lanes.
template <class Line, bool kGradient, int kTaps, int kStride, bool kRotates>
class WholeRows {
  static constexpr int kHoldingPixels = pixels_beside(kTaps + 1, Line::kVectors);
  static constexpr int kMostPixels = kRotates ? kHoldingPixels : pixels_beside(2, Line::kVectors);
  /// A longer row is cut into even tiles, which seldom have fewer pixels than this.
  static constexpr int kFewestPixels = std::max(kMostPixels - 3, 1);
  /// Three taps stay in registers, at the cost of one pixel. A longer row uses each loaded column
  /// often enough without that.
  static constexpr int kBestPixels =
      kTaps == 3 && kStride == 1 && !kGradient ? kHoldingPixels : kMostPixels;
  /// The other tiles have work enough to hide their loads, or too many loads to ask for them all.
  static constexpr bool kFetchesNextLine =
      Line::kFull && !kRotates && kStride == 1 && (kTaps == 3 || kGradient);

 public:
  using T = typename Line::T;
  static constexpr TileLimits kLimits{kTaps,         kStride,     kRotates,
                                      kFewestPixels, kBestPixels, kMostPixels};

  explicit HWY_INLINE WholeRows(const TileRun<T>& run)
      : slide_(*run.slides), step_(run.x_step / kStride) {}

  template <int kPixels>
  HWY_INLINE void tile(const TileRun<T>& run, const TileRow& row, const T* x, T* y, T* w,
                       const T* bias) const {
    const Index rows = row.kernel_rows;
    x += slide_.x;
    if constexpr (kFetchesNextLine) {
      // Only the last kernel row is new.
      fetch_next_line<kPixels>(x + (rows - 1) * run.x_pitch + kTaps / 2 * step_, step_);
      if (!run.non_temporal) fetch_next_line<kPixels>(y, run.y_step);
    }
    if constexpr (kGradient && !kRotates) {
      add_by_vectors<kPixels>(run, rows, x, y, w);
    } else {
      LineTile<Line, kPixels, Line::kVectors, kGradient> tile;
      kGradient ? tile.read(y, run.y_step) : tile.fill(bias);
      for (Index rotation = 1; rotation <= (kRotates ? run.ring : 1);
           ++rotation, w += run.rotation_size) {
        if constexpr (kRotates) tile.rotate(rotation, run.ring);
        tile.template slide<kTaps, kStride>(run, rows, step_, slide_.padding, x, w);
      }
      if constexpr (!kGradient) tile.write(y, run.y_step, run.non_temporal);
    }
  }

 private:
  /// A weight gradient keeps a sum for each tap. Taking dy one vector at a time leaves enough
  /// registers for those.
  template <int kPixels>
  HWY_INLINE void add_by_vectors(const TileRun<T>& run, Index rows, const T* x, const T* dy,
                                 T* w) const {
    const auto for_each_vector = [](const auto& body) GRADINE_INLINE {
      for (int lane = 0; lane < Line::kChannels; lane = opaque(lane + Line::kLanes)) body(lane);
    };
    LineTile<Line, kPixels, 1, true> tile;
    if constexpr (kTaps == 3) {
      if (rows == 3 && !run.crowded) {
        return for_each_vector([&](int lane) GRADINE_INLINE {
          tile.template square<kStride>(run, step_, slide_.padding, x + lane, dy + lane, w + lane);
        });
      }
    }
    // The vectors of a line take each kernel row together, while its inputs are in L1. So they read
    // dy again for each, from a copy that no row of x pushes out.
    alignas(kCacheLine) std::array<T, kPixels * Line::kChannels> dense;
    LineTile<Line, kPixels, Line::kVectors, true> line;
    line.read(dy, run.y_step);
    line.write(dense.data(), Line::kChannels, false);
    for (; rows > 0; --rows, x += run.x_pitch, w += run.w_pitch) {
      for_each_vector([&](int lane) GRADINE_INLINE {
        tile.read(dense.data() + lane, Line::kChannels);
        tile.template slide<kTaps, kStride>(run, 1, step_, slide_.padding, x + lane, w + lane);
      });
    }
  }

  Slide slide_;
  Index step_;
};

template <class Kind, int kPixels = Kind::kLimits.most_pixels>
void run_any_size(const TileRun<typename Kind::T>& run) {
  if constexpr (kPixels > Kind::kLimits.fewest_pixels) {
    if (run.pixels < kPixels) return run_any_size<Kind, kPixels - 1>(run);
  }
  run_tiles<Kind, kPixels>(run);
}

template <class Kind>
constexpr TileKernel<typename Kind::T> kKernel{Kind::kLimits, run_any_size<Kind>};

/// The kernel rows that networks mostly have.
template <class Line, bool kGradient>
struct UsualRows {
  template <int kTaps, int kStride, bool kRotates = false>
  static constexpr auto kRow = kKernel<WholeRows<Line, kGradient, kTaps, kStride, kRotates>>;

  static constexpr auto list() {
    if constexpr (!kTuned<typename Line::T>) {
      return std::array<TileKernel<typename Line::T>, 0>{};
    } else if constexpr (!Line::kFull) {
      return std::array{kRow<3, 1>};
    } else if constexpr (kGradient) {
      return std::array{kRow<3, 1>, kRow<3, 2>,       kRow<5, 1>,      kRow<5, 2>,
                        kRow<7, 1>, kRow<3, 1, true>, kRow<3, 2, true>};
    } else {
      // One and two taps are the phases of a strided data gradient.
      return std::array{kRow<1, 1>,       kRow<2, 1>,      kRow<3, 1>, kRow<3, 2>,
                        kRow<5, 1>,       kRow<5, 2>,      kRow<7, 1>, kRow<1, 1, true>,
                        kRow<2, 1, true>, kRow<3, 1, true>};
    }
  }
};

template <class Line, bool kGradient>
constexpr auto kWholeRows = UsualRows<Line, kGradient>::list();

template <class Line>
constexpr LineKernels<typename Line::T> kLineKernels{
    Line::kChannels,
    Line::kLanes,
    {kKernel<AnySlides<Line, false>>, kWholeRows<Line, false>},
    {kKernel<AnySlides<Line, true>>, kWholeRows<Line, true>}};

template <class T>
constexpr GroupedKernels<T> kGroupedKernels{
    kLineKernels<LineOf<T, kLineChannels<T>>>,
    kLineKernels<LineOf<T, kLineChannels<T> / (kTuned<T> ? 2 : 1)>>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(GroupedKernels, kGroupedKernels);
}  // namespace gradine
#endif
