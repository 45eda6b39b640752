#include "ops/conv/grouped_kernels.h"

#include <hwy/cache_control.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/grouped_kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

template <class T>
constexpr int kVectors = kLineChannels<T> / kLanes<T>;
/// The tile, a slide's taps and one column of x must fit the registers: 6·2 + 3 + 1 or 4·2 + 7 + 1
/// of 16. Eight pixels already keep two multiply-add units busy, and each size is more code.
template <class T, int kTaps>
constexpr int kMostPixels = std::clamp((kRegisters - kTaps - 1) / kVectors<T>, 1, 8);

/// Hides a value's origin from the optimiser. Otherwise it works out every address and test of a
/// tile ahead of the loop, runs out of registers, and loads them all back at each use.
template <class Value>
HWY_INLINE Value opaque(Value value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// Loads a vector once. GCC would load it anew for each instruction that uses it.
template <class T>
HWY_INLINE Vec<T> load_once(const T* from) {
  Vec<T> value = load(from);
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm("" : "+v"(value.raw));
#endif
  return value;
}

/// Holds sums of y, or with `kGradient` the values of dy.
template <class T, int kPixels, bool kGradient>
class Tile {
 public:
  HWY_INLINE void fill(const T* line) {
    unrolled<kVectors<T> * kPixels>([&](int i) GRADINE_INLINE {
      vectors_[i / kPixels][i % kPixels] = load(line + i / kPixels * kLanes<T>);
    });
  }

  HWY_INLINE void read(const T* y, Index step) {
    for_each_in(y, step, [](Vec<T>& vector, const T* from) GRADINE_INLINE { vector = load(from); });
  }

  HWY_INLINE void write(T* y, Index step) {
    for_each_in(y, step, [](Vec<T>& vector, T* to) GRADINE_INLINE { store(vector, to); });
  }

  HWY_INLINE void stream(T* y, Index step) {
    for_each_in(y, step,
                [](Vec<T>& vector, T* to) GRADINE_INLINE { hn::Stream(vector, Tag<T>(), to); });
  }

  HWY_INLINE void turn(const hwy::MakeSigned<T>* next_lanes) {
    const auto order = hn::SetTableIndices(Tag<T>(), opaque(next_lanes));
    unrolled<kVectors<T> * kPixels>([&](int i) GRADINE_INLINE {
      Vec<T>& vector = vectors_[i / kPixels][i % kPixels];
      vector = hn::TableLookupLanes(vector, order);
    });
  }

  /// Multiplies one slide of one kernel row. Its columns lie `step` apart.
  template <int kTaps>
  HWY_INLINE void slide(const T* x, Index step, unsigned padding, T* w) {
    unrolled<kVectors<T>>([&](int i) GRADINE_INLINE {
      multiply<kTaps>(vectors_[i], x + i * kLanes<T>, step, opaque(padding), w + i * kLanes<T>);
    });
  }

  /// The same for one tap, where registers allow the vectors to share each test.
  HWY_INLINE void single(const T* x, Index step, unsigned padding, T* w) {
    std::array<Vec<T>, kVectors<T>> taps;
    unrolled<kVectors<T>>([&](int i) GRADINE_INLINE { taps[i] = load(w + i * kLanes<T>); });
    unrolled<kPixels>([&](int j) GRADINE_INLINE {
      if (HWY_LIKELY((padding & (1U << j)) == 0)) {
        unrolled<kVectors<T>>(
            [&](int i) GRADINE_INLINE { meet(load(x + i * kLanes<T>), taps[i], vectors_[i][j]); });
      }
      x = opaque(x + step);
    });
    if constexpr (kGradient) {
      unrolled<kVectors<T>>([&](int i) GRADINE_INLINE { store(taps[i], w + i * kLanes<T>); });
    }
  }

 private:
  using Pixels = std::array<Vec<T>, kPixels>;

  template <class Pointer, class Body>
  HWY_INLINE void for_each_in(Pointer y, Index step, const Body& body) {
    unrolled<kPixels>([&](int pixel) GRADINE_INLINE {
      unrolled<kVectors<T>>([&](int i)
                                GRADINE_INLINE { body(vectors_[i][pixel], y + i * kLanes<T>); });
      y = opaque(y + step);
    });
  }

  static HWY_INLINE void meet(Vec<T> x, Vec<T>& w, Vec<T>& y) {
    if constexpr (kGradient) {
      w = hn::MulAdd(x, y, w);
    } else {
      y = hn::MulAdd(x, w, y);
    }
  }

  template <int kTaps>
  static HWY_INLINE void multiply(Pixels& y, const T* x, Index step, unsigned padding, T* w) {
    std::array<Vec<T>, kTaps> taps;
    unrolled<kTaps>([&](int t) GRADINE_INLINE { taps[t] = load(w + t * kLineChannels<T>); });
    const auto take = [&](int j, const T* from) GRADINE_INLINE {
      const Vec<T> column = load_once(from);
      unrolled<kTaps>([&](int t) GRADINE_INLINE {
        if (j >= t && j - t < kPixels) meet(column, taps[t], y[j - t]);
      });
    };
    constexpr int kFringe = fringe(kTaps);
    constexpr int kLastFringe = kPixels + kTaps - 1 - kFringe;
    if (HWY_LIKELY((padding & 1) == 0)) {
      unrolled<kFringe>([&](int j) GRADINE_INLINE { take(j, x + j * step); });
    }
    x += kFringe * step;
    unrolled<kLastFringe - kFringe>([&](int j) GRADINE_INLINE {
      take(kFringe + j, x);
      x = opaque(x + step);
    });
    if (HWY_LIKELY((padding & (1U << kLastFringe)) == 0)) {
      unrolled<kFringe>([&](int j) GRADINE_INLINE { take(kLastFringe + j, x + j * step); });
    }
    if constexpr (kGradient) {
      unrolled<kTaps>([&](int t) GRADINE_INLINE { store(taps[t], w + t * kLineChannels<T>); });
    }
  }

  std::array<Pixels, kVectors<T>> vectors_;
};

template <int kPixels>
HWY_INLINE void prefetch(Prefetcher& ahead) {
  constexpr int kToL2 = 2;
  for (ahead.earned += kPixels * ahead.step; ahead.next < ahead.earned; ahead.next += kCacheLine) {
    const char* address = ahead.next;
    unrolled<Prefetcher::kStreams>([&](int) GRADINE_INLINE {
      __builtin_prefetch(address, 0, kToL2);
      address = opaque(address + ahead.gap);
    });
  }
}

/// One tile, whose first pixel and line are at `x`, `y` and `w`.
template <class T, bool kGradient, int kTaps, int kPixels>
HWY_INLINE void run_tile(const TileRun<T>& run, const T* x, T* y, T* w, const T* bias,
                         const hwy::MakeSigned<T>* next_lanes) {
  Tile<T, kPixels, kGradient> tile;
  if constexpr (kGradient) {
    tile.read(y, run.y_step);
  } else {
    tile.fill(bias);
  }
  const auto through_rows = [&](std::span<const Slide> slides, const auto& body) GRADINE_INLINE {
    for (const Slide& slide : slides) {
      const unsigned padding = slide.padding;
      const T* x_row = x + slide.x;
      T* w_row = w + slide.w;
      for (Index rows = run.rows;; x_row += run.x_pitch, w_row += run.w_pitch) {
        body(x_row, padding, w_row);
        if (--rows == 0) break;
      }
    }
  };
  for (Index turns = run.ring;; w += run.turn_size) {
    if (run.ring > 1) tile.turn(next_lanes);
    if constexpr (kTaps > 1) {
      through_rows(run.slides, [&](const T* x_row, unsigned padding, T* w_row) GRADINE_INLINE {
        tile.template slide<kTaps>(x_row, run.x_step, padding, w_row);
      });
    }
    through_rows(run.singles, [&](const T* x_row, unsigned padding, T* w_row) GRADINE_INLINE {
      tile.single(x_row, run.x_step, padding, w_row);
    });
    if (--turns == 0) break;
  }
  if constexpr (!kGradient) run.streams ? tile.stream(y, run.y_step) : tile.write(y, run.y_step);
}

template <class T, bool kGradient, int kTaps, int kPixels>
HWY_NOINLINE void run_tiles(const TileRun<T>& shared) {
  // No vector store can alias a copy, so what follows from it is worked out only once.
  const TileRun<T> run = shared;
  static constexpr std::array<T, kLineChannels<T>> kNoBias{};
  std::array<hwy::MakeSigned<T>, kLanes<T>> next_lanes;
  for (Index lane = 0; lane < kLanes<T>; ++lane) next_lanes[lane] = along_ring(lane, 1, run.ring);

  for (Index pixel = 0; pixel < run.tiles * kPixels; pixel += kPixels) {
    const T* const x = run.x + pixel * run.x_step;
    T* const y = run.y + pixel * run.y_step;
    T* w = run.w;
    for (const Index channel : run.lines) {
      if (run.ahead != nullptr) {
        prefetch<kPixels>(run.ahead->x);
        prefetch<kPixels>(run.ahead->y);
      }
      const T* const bias = run.bias != nullptr ? run.bias + channel : kNoBias.data();
      run_tile<T, kGradient, kTaps, kPixels>(run, x + channel, y + channel, w, bias,
                                             next_lanes.data());
      w += run.ring * run.turn_size;
    }
  }
}

template <class T, bool kGradient, int kTaps, int kPixels = kMostPixels<T, kTaps>>
void run_tiles_of_any_size(const TileRun<T>& run) {
  if constexpr (kPixels > 1) {
    if (run.pixels < kPixels) return run_tiles_of_any_size<T, kGradient, kTaps, kPixels - 1>(run);
  }
  run_tiles<T, kGradient, kTaps, kPixels>(run);
}

template <class T, int... kTaps>
constexpr std::array<SlideKernels<T>, sizeof...(kTaps)> kSlideKernels{
    {{kTaps, kMostPixels<T, kTaps>, run_tiles_of_any_size<T, false, kTaps>,
      run_tiles_of_any_size<T, true, kTaps>}...}};

/// Slides are most of this file's code, so only vectors of f32 get them.
template <class T>
constexpr std::span<const SlideKernels<T>> by_taps() {
  if constexpr (std::is_same_v<T, float> && kLanes<T> > 1) {
    return kSlideKernels<T, 2, 3, 5, 7>;
  } else {
    return kSlideKernels<T, 1>;
  }
}

void end_streaming() { hwy::FlushStream(); }

template <class T>
constexpr GroupedKernels<T> kGroupedKernels{kLanes<T>, by_taps<T>(), end_streaming};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(GroupedKernels, kGroupedKernels);
}  // namespace gradine
#endif
