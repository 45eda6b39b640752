// The tile of kernels.h, in registers.
#include "cpu/simd/vector-inl.h"
#include "ops/conv/cpu/grouped/kernels.h"

#if defined(GRADINE_OPS_CONV_GROUPED_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADINE_OPS_CONV_GROUPED_TILE_INL_H
#undef GRADINE_OPS_CONV_GROUPED_TILE_INL_H
#else
#define GRADINE_OPS_CONV_GROUPED_TILE_INL_H
#endif

/// As `unrolled`, but nests of these compile faster.
#define GRADINE_UNROLL _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {

/// A line of `kWidth` channels, as vectors.
template <class Element, int kWidth>
struct LineOf {
  using T = Element;
  using D = hn::CappedTag<T, kWidth>;

  static constexpr int kChannels = kWidth;
  static constexpr bool kFull = kWidth == kLineChannels<T>;
  static constexpr int kLanes = hn::MaxLanes(D());
  static constexpr int kVectors = kWidth / kLanes;
};

/// Hides a value's origin from the optimiser. Otherwise it works out every address and test of a
/// tile ahead of the loop, runs out of registers, and loads them all back at each use.
template <class Value>
HWY_INLINE Value opaque(Value value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// Keeps a factor in a register up to here. Otherwise GCC loads it anew for each use, or lets its
/// last product overwrite it, and then moves and spills the sums to get them back in place.
template <class V>
HWY_INLINE void hold([[maybe_unused]] V factor) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm volatile("" : : "v"(factor.raw));
#endif
}

/// `kPixels` pixels by `kVectors` vectors of a line: sums of y, or with `kGradient` values of dy.
template <class Line, int kPixels, int kVectors, bool kGradient>
class LineTile {
  using T = typename Line::T;
  using D = typename Line::D;
  using V = hn::Vec<D>;

 public:
  /// Gives each pixel the same line.
  HWY_INLINE void fill(const T* line) {
    GRADINE_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const V vector = hn::LoadU(D(), line + i * Line::kLanes);
      GRADINE_UNROLL
      for (V& pixel : vectors_[i]) pixel = vector;
    }
  }

  HWY_INLINE void read(const T* y, Index step) {
    for_each_in(y, step,
                [](V& vector, const T* at) GRADINE_INLINE { vector = hn::LoadU(D(), at); });
  }

  HWY_INLINE void write(T* y, Index step, bool non_temporal) {
    if (non_temporal) {
      for_each_in(y, step, [](V vector, T* at) GRADINE_INLINE { hn::Stream(vector, D(), at); });
    } else {
      for_each_in(y, step, [](V vector, T* at) GRADINE_INLINE { hn::StoreU(vector, D(), at); });
    }
  }

  /// Makes rotation number `rotation`, from 1 on. The numbers of two consecutive rotations differ
  /// in their last few bits, so this reverses runs of lanes, and mostly short ones, which is
  /// cheaper than any table.
  HWY_INLINE void rotate(Index rotation, Index ring) {
    const Index reversed = std::min(2 * (rotation & -rotation), ring);
    if constexpr (Line::kLanes >= 2) {
      if (reversed == 2) return change([](V v) GRADINE_INLINE { return hn::Reverse2(D(), v); });
    }
    if constexpr (Line::kLanes >= 4) {
      if (reversed == 4) return change([](V v) GRADINE_INLINE { return hn::Reverse4(D(), v); });
    }
    if constexpr (Line::kLanes >= 8) {
      // `Reverse8` would keep its table in a register throughout, and spill a sum for it.
      static constexpr std::array<hwy::MakeSigned<T>, 16> kOrder{7,  6,  5,  4,  3,  2,  1, 0,
                                                                 15, 14, 13, 12, 11, 10, 9, 8};
      const auto order = hn::SetTableIndices(D(), opaque(kOrder.data()));
      change([&](V v) GRADINE_INLINE { return hn::TableLookupLanes(v, order); });
    }
  }

  /// Takes a slide through `rows` kernel rows, whose columns lie `step` apart.
  template <int kTaps, int kStride = 1>
  HWY_INLINE void slide(const TileRun<T>& run, Index rows, Index step, unsigned padding, const T* x,
                        T* w) {
    // The vectors go one by one if that lets their taps stay in registers.
    constexpr int kSpare = kRegisters - kPixels * kVectors - (kTaps > 1 ? 1 : 0);
    constexpr bool kHeld = kGradient || kTaps <= kSpare;
    constexpr int kTogether = kHeld && kTaps * kVectors > kSpare ? 1 : kVectors;
    for (; rows > 0; --rows, x += run.x_pitch, w += run.w_pitch) {
      GRADINE_UNROLL
      for (int i = 0; i < kVectors; i += kTogether) {
        kernel_row<kTaps, kStride, kTogether, kHeld>(i, step, opaque(padding), x, w);
      }
    }
  }

  /// Reads dy and takes it through three kernel rows of three taps, column by column. Only three
  /// pixels are needed at a time, which leaves room for nine sums that do not wait for each other.
  template <int kStride>
  HWY_INLINE void square(const TileRun<T>& run, Index step, unsigned padding, const T* x,
                         const T* dy, T* w) {
    constexpr int kSize = 3;
    constexpr int kColumns = (kPixels - 1) * kStride + kSize;
    const auto offset = [](int i) {
      return i / kSize * kSize * Line::kChannels + packed(i % kSize, kSize, kStride);
    };
    V sums[kSize * kSize];
    GRADINE_UNROLL
    for (int i = 0; i < kSize * kSize; ++i) sums[i] = hn::LoadU(D(), w + offset(i));
    GRADINE_UNROLL
    for (int j = 0; j < kColumns; ++j, x = opaque(x + step)) {
      if (const int pixel = pixel_at(j, 0, kStride); pixel >= 0) {
        vectors_[0][pixel] = hn::LoadU(D(), dy);
        dy = opaque(dy + run.y_step);
      }
      if (skippable(j, kColumns, kSize) && HWY_UNLIKELY(padding & (1U << j))) continue;
      GRADINE_UNROLL
      for (int row = 0; row < kSize; ++row) {
        const V column = hn::LoadU(D(), x + row * run.x_pitch);
        GRADINE_UNROLL
        for (int t = 0; t < kSize; ++t) {
          V& sum = sums[row * kSize + t];
          const int pixel = pixel_at(j, t, kStride);
          if (pixel >= 0) sum = hn::MulAdd(column, vectors_[0][pixel], sum);
        }
        hold(column);
      }
    }
    GRADINE_UNROLL
    for (int i = 0; i < kSize * kSize; ++i) hn::StoreU(sums[i], D(), w + offset(i));
  }

 private:
  /// The pixel whose tap `tap` meets a column, or -1.
  static constexpr int pixel_at(int column, int tap, int stride) {
    const int offset = column - tap;
    return offset >= 0 && offset % stride == 0 && offset / stride < kPixels ? offset / stride : -1;
  }

  /// The offset of a tap in its kernel row. Those that lie a stride apart are packed together.
  static constexpr Index packed(int tap, int taps, int stride) {
    return (tap % stride * ceil_div(taps, stride) + tap / stride) * Line::kChannels;
  }

  template <class Change>
  HWY_INLINE void change(const Change& changed) {
    GRADINE_UNROLL
    for (auto& pixels : vectors_) {
      GRADINE_UNROLL
      for (V& vector : pixels) vector = changed(vector);
    }
  }

  template <class Pointer, class Body>
  HWY_INLINE void for_each_in(Pointer y, Index step, const Body& body) {
    GRADINE_UNROLL
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      GRADINE_UNROLL
      for (int i = 0; i < kVectors; ++i) body(vectors_[i][pixel], y + i * Line::kLanes);
      y = __builtin_constant_p(step) ? y + step : opaque(y + step);
    }
  }

  /// One kernel row, for `kCount` vectors from `first` on. Taps that are not `kHeld` are loaded at
  /// each use.
  template <int kTaps, int kStride, int kCount, bool kHeld>
  HWY_INLINE void kernel_row(int first, Index step, unsigned padding, const T* x, T* w) {
    constexpr int kColumns = (kPixels - 1) * kStride + kTaps;
    const auto offset = [&](int i) {
      return packed(i % kTaps, kTaps, kStride) + (first + i / kTaps) * Line::kLanes;
    };
    V taps[kCount * kTaps];
    if constexpr (kHeld) {
      GRADINE_UNROLL
      for (int i = 0; i < kCount * kTaps; ++i) taps[i] = hn::LoadU(D(), w + offset(i));
    }
    GRADINE_UNROLL
    for (int j = 0; j < kColumns; ++j, x = opaque(x + step)) {
      if (skippable(j, kColumns, kTaps) && HWY_UNLIKELY(padding & (1U << j))) continue;
      if constexpr (!kHeld) w = opaque(w);
      GRADINE_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const V column = hn::LoadU(D(), x + (first + i) * Line::kLanes);
        int uses = 0;
        GRADINE_UNROLL
        for (int t = 0; t < kTaps; ++t) {
          const int pixel = pixel_at(j, t, kStride);
          if (pixel < 0) continue;
          ++uses;
          V& y = vectors_[first + i][pixel];
          V& tap = taps[i * kTaps + t];
          if constexpr (!kHeld) tap = hn::LoadU(D(), w + offset(i * kTaps + t));
          (kGradient ? tap : y) =
              kGradient ? hn::MulAdd(column, y, tap) : hn::MulAdd(column, tap, y);
        }
        if (uses > 1 || !kHeld) hold(column);
      }
    }
    if constexpr (kHeld) {
      GRADINE_UNROLL
      for (int i = 0; i < kCount * kTaps; ++i) {
        kGradient ? hn::StoreU(taps[i], D(), w + offset(i)) : hold(taps[i]);
      }
    }
  }

  V vectors_[kVectors][kPixels];
};

}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
