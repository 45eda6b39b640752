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
/// The tile, a slide's taps and one column of x must fit the registers: 6·2 + 3 + 1 of 16. Eight
/// pixels already keep two multiply-add units busy, and each size is more code.
template <class T>
constexpr int kMostPixels = std::clamp((kRegisters - Slide::kMostTaps - 1) / kVectors<T>, 1, 8);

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

  /// `x` and `w` have the slide's offsets already. Vector `i` reads `apart * i` further on in x.
  template <int kTaps = Slide::kMostTaps>
  HWY_INLINE void meet(const Slide& slide, const T* x, Index apart, Index step, T* w) {
    if constexpr (kTaps > 1) {
      if (slide.taps < kTaps) return meet<kTaps - 1>(slide, x, apart, step, w);
    }
    const auto multiply_all = [&](const auto& skips) GRADINE_INLINE {
      unrolled<kVectors<T>>([&](int i) GRADINE_INLINE {
        multiply<kTaps>(vectors_[i], x + i * apart, step, skips, w + i * kLanes<T>);
      });
    };
    const unsigned padding = slide.padding;
    if (padding == 0) return multiply_all([](int) { return false; });
    multiply_all([&](int column) { return (opaque(padding) & (1U << column)) != 0; });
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

  template <int kTaps, class Skips>
  static HWY_INLINE void multiply(Pixels& y, const T* x, Index step, const Skips& skips, T* w) {
    std::array<Vec<T>, kTaps> taps;
    unrolled<kTaps>([&](int t) GRADINE_INLINE { taps[t] = load(w + t * kLineChannels<T>); });
    unrolled<kPixels + kTaps - 1>([&](int j) GRADINE_INLINE {
      if (HWY_LIKELY(!skips(j))) {
        const Vec<T> column = kTaps > 1 ? load_once(x + j % 2 * step) : load(x + j % 2 * step);
        unrolled<kTaps>([&](int t) GRADINE_INLINE {
          if (j < t || j - t >= kPixels) return;
          Vec<T>& sum = kGradient ? taps[t] : y[j - t];
          sum = hn::MulAdd(column, kGradient ? y[j - t] : taps[t], sum);
        });
      }
      if (j % 2 == 1) x = opaque(x + 2 * step);
    });
    if constexpr (kGradient) {
      unrolled<kTaps>([&](int t) GRADINE_INLINE { store(taps[t], w + t * kLineChannels<T>); });
    }
  }

  std::array<Pixels, kVectors<T>> vectors_;
};

template <int kPixels>
HWY_INLINE void prefetch(Prefetcher& ahead) {
  for (Index round = ahead.rounds; round > 0; --round) {
    unrolled<kPixels>(
        [&](int i) GRADINE_INLINE { __builtin_prefetch(ahead.next + i * kCacheLine, 0, 2); });
    ahead.next += kPixels * ahead.step;
  }
}

template <class T, bool kGradient, int kPixels>
HWY_NOINLINE void run_tiles(TileRun<T>& run) {
  static constexpr std::array<T, kLineChannels<T>> kNoBias{};
  std::array<hwy::MakeSigned<T>, kLanes<T>> next_lanes;
  const Index within_ring = run.ring - 1;
  for (Index l = 0; l < kLanes<T>; ++l)
    next_lanes[l] = (l & ~within_ring) | ((l + 1) & within_ring);

  const Index x_step = run.x_step;
  const Index apart = run.apart;
  for (Index pixel = 0; pixel < run.tiles * kPixels; pixel += kPixels) {
    const T* const x_tile = run.x + pixel * x_step;
    T* const y_tile = run.y + pixel * run.y_step;
    T* w = run.w;
    for (const Line& line : run.lines) {
      prefetch<kPixels>(run.x_ahead);
      prefetch<kPixels>(run.y_ahead);
      const T* const x = x_tile + line.x;
      T* const y = y_tile + line.y;
      Tile<T, kPixels, kGradient> tile;
      if constexpr (kGradient) {
        tile.read(y, run.y_step);
      } else {
        tile.fill(run.bias != nullptr ? run.bias + line.y : kNoBias.data());
      }
      Index turns = run.ring;
      do {
        if (run.ring > 1) tile.turn(next_lanes.data());
        for (const Slide& slide : run.slides)
          tile.meet(slide, x + slide.x, apart, x_step, w + slide.w);
        w += run.turn_size;
      } while (--turns > 0);
      if constexpr (!kGradient)
        run.streams ? tile.stream(y, run.y_step) : tile.write(y, run.y_step);
    }
  }
}

template <class T, bool kGradient, int kPixels = kMostPixels<T>>
void run_tiles_of_any_size(TileRun<T>& run) {
  if constexpr (kPixels > 1) {
    if (run.pixels < kPixels) return run_tiles_of_any_size<T, kGradient, kPixels - 1>(run);
  }
  run_tiles<T, kGradient, kPixels>(run);
}

void end_streaming() { hwy::FlushStream(); }

template <class T>
constexpr GroupedKernels<T> kGroupedKernels{kLanes<T>, kMostPixels<T>,
                                            run_tiles_of_any_size<T, false>,
                                            run_tiles_of_any_size<T, true>, end_streaming};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(GroupedKernels, kGroupedKernels);
}  // namespace gradine
#endif
