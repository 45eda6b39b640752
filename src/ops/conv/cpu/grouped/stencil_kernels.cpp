#include "ops/conv/cpu/grouped/stencil_kernels.h"

#include <utility>

#include "core/cache.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/cpu/grouped/stencil_kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/narrow-inl.h"
#include "ops/conv/cpu/grouped/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

/// A copy that the compiler cannot see through. Otherwise GCC merges the moves from slot to slot
/// with the branches around the padding, and spills.
template <class V>
HWY_INLINE V moved(V value) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  V copy;
  asm volatile("vmovaps %1, %0" : "=v"(copy.raw) : "v"(value.raw));
  return copy;
#else
  return value;
#endif
}

/// One vector of channels of a band, on data of type `Stored`. The other parameters are those of
/// `StencilForm`.
template <class Stored, bool kDense, bool kGradient, int kTaps, int kStride, bool kSquare>
class Stencil {
  using V = Vec<float>;
  static constexpr Index kWidth = kLanes<float>;
  /// The pixels of a row of y that one column of x meets. Slot 0 is the last of them.
  static constexpr int kSlots = ceil_div(kTaps, kStride);
  /// The registers for weights and for one input. Rounding a result takes a few more.
  static constexpr int kBusy = (kSquare ? kTaps * kTaps : kSlots) + 1 +
                               (kSquare && !kGradient && std::is_same_v<Stored, BFloat16> ? 3 : 0);

 public:
  /// Seven rows cover the maps of most networks evenly, and more would only be more code.
  static constexpr int kRows = std::min((kRegisters - kBusy) / kSlots, 7);

  static void run(const StencilBand& band, const StencilLine& line) {
    // No vector store can alias a copy of the band.
    Stencil(band, line)
        .walk(StencilBand(band),
              // NOLINTNEXTLINE(performance-no-int-to-ptr)
              reinterpret_cast<const Stored*>(line.x), static_cast<Stored*>(line.y), line.w,
              line.bias);
  }

 private:
  HWY_INLINE Stencil(const StencilBand& band, const StencilLine& line)
      : x_ahead_(line.x_ahead),
        y_fetch_(line.y_fetch),
        channels_(hn::FirstN(Tag<float>(), band.channels)) {}

  /// Step `j` takes `kStride` columns of x, and has output `j - slot` in each slot. So the first
  /// and the last steps have slots whose outputs do not exist. What these add up is never stored.
  HWY_INLINE void walk(const StencilBand& band, const Stored* x, Stored* y, float* w,
                       const float* bias) {
    GRADINE_UNROLL
    for (auto& slots : pixels_) {
      GRADINE_UNROLL
      for (V& pixel : slots) pixel = load(bias);
    }
    if constexpr (kSquare) move_square<false>(w, ~0U);
    Index column = band.first_input;
    // A bit for each slot whose output exists.
    unsigned slots = 0;
    for (Index j = 0; j < band.columns + kSlots - 1; ++j) {
      const unsigned before = slots;
      slots = (slots << 1U | (j < band.columns ? 1U : 0U)) & ((1U << kSlots) - 1);
      if constexpr (kGradient) {
        if (kSquare && HWY_UNLIKELY(slots != before)) {
          move_square<true>(w, before & ~slots);
          move_square<false>(w, slots & ~before);
        }
        if (j < band.columns) read(band, y + j * band.y_step);
      }
      unrolled<kStride>([&](int phase) GRADINE_INLINE {
        if (HWY_LIKELY(static_cast<std::size_t>(column) < static_cast<std::size_t>(band.inputs))) {
          if constexpr (kSquare) {
            add_by_inputs(band, phase, opaque(band.input_rows), x);
          } else {
            add_by_kernel_rows(band, phase, slots, x, w);
          }
        }
        ++column;
        x = opaque(x + band.x_step);
      });
      if (!kGradient && j >= kSlots - 1) write(band, y + (j - (kSlots - 1)) * band.y_step);
      advance(bias);
    }
    if constexpr (kSquare && kGradient) move_square<true>(w, slots);
  }

  /// Loads or stores the taps that meet these slots.
  template <bool kStores>
  HWY_INLINE void move_square(float* w, unsigned slots) {
    GRADINE_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
      if ((slots >> tap / kStride & 1U) == 0) continue;
      GRADINE_UNROLL
      for (int i = tap; i < kTaps * kTaps; i += kTaps) {
        if constexpr (kStores) {
          store(square_[i], w + i * kWidth);
        } else {
          square_[i] = load(w + i * kWidth);
        }
      }
    }
  }

  static HWY_INLINE void fetch(const Stored* data, Index ahead) {
    prefetch<Level::l2>(reinterpret_cast<std::uintptr_t>(data) + ahead);
  }

  static HWY_INLINE V input(const Stored* x) {
    if constexpr (kDense) {
      return splat(*x);
    } else {
      return load_widened(x);
    }
  }

  static HWY_INLINE void multiply_add(V input, V& pixel, V& tap) {
    (kGradient ? tap : pixel) =
        kGradient ? hn::MulAdd(input, pixel, tap) : hn::MulAdd(input, tap, pixel);
  }

  /// Loads each input of a column once, for all kernel rows that meet it.
  HWY_INLINE void add_by_inputs(const StencilBand& band, int phase, unsigned inputs,
                                const Stored* x) {
    const Index rows = opaque(band.rows);
    GRADINE_UNROLL
    for (int r = 0; r < (kRows - 1) * kStride + kTaps; ++r, x = opaque(x + band.input_pitch)) {
      if (HWY_UNLIKELY((inputs & 1U << r) == 0)) continue;
      fetch(x, x_ahead_);
      const V value = input(x);
      GRADINE_UNROLL
      for (int t = 0; t < kTaps; ++t) {
        const int i = (r - t) / kStride;
        if (r < t || (r - t) % kStride != 0 || i >= kRows) continue;
        if (kGradient && i > 0 && HWY_UNLIKELY(i >= rows)) continue;
        GRADINE_UNROLL
        for (int tap = phase; tap < kTaps; tap += kStride)
          multiply_add(value, pixels_[i][tap / kStride], square_[t * kTaps + tap]);
      }
      hold(value);
    }
  }

  /// Takes one kernel row at a time into registers, and a column of inputs past it.
  HWY_INLINE void add_by_kernel_rows(const StencilBand& band, int phase, unsigned slots,
                                     const Stored* x, float* w) {
    if constexpr (!kDense) {
      const Stored* row = x + band.first_new_row * band.input_pitch;
      for (Index i = band.new_rows; i > 0; --i, row += band.input_pitch) fetch(row, x_ahead_);
    }
    constexpr unsigned kAllRows = (1U << kRows) - 1;
    const bool has_all_slots = !kGradient || slots == (1U << kSlots) - 1;
    for (const StencilRow& row : band.kernel_rows) {
      // Away from the edges, a copy of the code has no branches. Short rows wait for memory anyway.
      if (kTaps > 2 && HWY_LIKELY(row.inside == kAllRows && has_all_slots)) {
        add_kernel_row(band, phase, ~0U, kAllRows, x + row.x, w);
      } else {
        add_kernel_row(band, phase, opaque(slots), row.inside, x + row.x, w);
      }
      w += kTaps * kWidth;
    }
  }

  HWY_INLINE void add_kernel_row(const StencilBand& band, int phase, unsigned slots,
                                 unsigned inside, const Stored* x, float* w) {
    V taps[kSlots];
    GRADINE_UNROLL
    for (int tap = phase; tap < kTaps; tap += kStride) taps[tap / kStride] = load(w + tap * kWidth);
    GRADINE_UNROLL
    for (int i = 0; i < kRows; ++i, x = opaque(x + band.x_pitch)) {
      if (HWY_UNLIKELY((inside & 1U << i) == 0)) continue;
      const V value = input(x);
      GRADINE_UNROLL
      for (int tap = phase; tap < kTaps; tap += kStride)
        multiply_add(value, pixels_[i][tap / kStride], taps[tap / kStride]);
      hold(value);
    }
    GRADINE_UNROLL
    for (int tap = phase; tap < kTaps; tap += kStride) {
      if (!kGradient) {
        hold(taps[tap / kStride]);
      } else if (HWY_LIKELY(slots & 1U << tap / kStride)) {
        store(taps[tap / kStride], w + tap * kWidth);
      }
    }
  }

  /// A dense layer's y may have fewer channels than a vector has lanes. Its mask is made only once.
  static constexpr bool kIsMasked = kDense && kMaskedMoves<float>;

  HWY_INLINE V load_output(const StencilBand& band, const Stored* dy) const {
    if constexpr (kIsMasked) {
      return hn::MaskedLoad(channels_, Tag<float>(), dy);
    } else {
      return load_widened(dy, kDense ? band.channels : kWidth);
    }
  }

  HWY_INLINE void store_output(const StencilBand& band, V value, Stored* y) const {
    if constexpr (kIsMasked) {
      hn::BlendedStore(value, channels_, Tag<float>(), y);
    } else {
      store_narrowed(value, y, kDense ? band.channels : kWidth);
    }
  }

  static HWY_INLINE void fetch_output(const StencilBand& band, std::uintptr_t& address) {
    if constexpr (!kDense) {
      prefetch<Level::l2>(address);
      address = opaque(address + band.fetch_pitch);
    }
  }

  HWY_INLINE void read(const StencilBand& band, const Stored* dy) {
    std::uintptr_t ahead = std::exchange(y_fetch_, y_fetch_ + band.fetch_step);
    const Index rows = opaque(band.rows);
    GRADINE_UNROLL
    for (int i = 0; i < kRows; ++i, dy = opaque(dy + band.y_pitch)) {
      if (i > 0 && HWY_UNLIKELY(i >= rows)) break;
      fetch_output(band, ahead);
      pixels_[i][0] = load_output(band, dy);
    }
  }

  HWY_INLINE void write(const StencilBand& band, Stored* y) {
    std::uintptr_t ahead = std::exchange(y_fetch_, y_fetch_ + band.fetch_step);
    const Index rows = opaque(band.rows);
    GRADINE_UNROLL
    for (int i = 0; i < kRows; ++i, y = opaque(y + band.y_pitch)) {
      if (i > 0 && HWY_UNLIKELY(i >= rows)) break;
      fetch_output(band, ahead);
      store_output(band, pixels_[i][kSlots - 1], y);
    }
  }

  HWY_INLINE void advance(const float* bias) {
    GRADINE_UNROLL
    for (auto& slots : pixels_) {
      GRADINE_UNROLL
      for (int slot = kSlots - 1; slot > 0; --slot) slots[slot] = moved(slots[slot - 1]);
      slots[0] = kGradient ? zeros<float>() : load(opaque(bias));
    }
  }

  Index x_ahead_;
  std::uintptr_t y_fetch_;
  hn::Mask<Tag<float>> channels_;
  V pixels_[kRows][kSlots];
  V square_[kSquare ? kTaps * kTaps : 1];
};

template <class Stored, bool kDense, bool kGradient, int kTaps, int kStride, bool kSquare = false>
constexpr StencilKernel stencil() {
  using Kernel = Stencil<Stored, kDense, kGradient, kTaps, kStride, kSquare>;
  return {
      {dtype_of<Stored>(), kDense, kGradient, kTaps, kStride, kSquare}, Kernel::kRows, Kernel::run};
}

template <std::size_t... kSizes>
constexpr auto concatenated(const std::array<StencilKernel, kSizes>&... lists) {
  std::array<StencilKernel, (kSizes + ...)> all{};
  auto* end = all.data();
  ((end = std::copy(lists.begin(), lists.end(), end)), ...);
  return all;
}

/// With 16 registers, a square would leave too few rows, and so would a longer kernel row.
constexpr bool kIsRoomy = kRegisters > 16;

/// The kernel rows that networks mostly have.
template <class Stored, bool kGradient>
constexpr auto usual_rows() {
  const std::array three{stencil<Stored, false, kGradient, 3, 1, kIsRoomy>(),
                         stencil<Stored, false, kGradient, 3, 2, kIsRoomy>()};
  if constexpr (kIsRoomy) {
    return concatenated(three, std::array{stencil<Stored, false, kGradient, 5, 1>(),
                                          stencil<Stored, false, kGradient, 5, 2>()});
  } else {
    return three;
  }
}

template <class Stored>
constexpr auto narrow_stencils() {
  // These are the phases of a strided data gradient.
  const std::array phases{stencil<Stored, false, false, 1, 1>(),
                          stencil<Stored, false, false, 2, 1>(),
                          stencil<Stored, false, false, 3, 1>()};
  const auto most = concatenated(usual_rows<Stored, false>(), usual_rows<Stored, true>(), phases);
  // A weight gradient of 7 taps would load and store its sums for every three multiply-adds.
  if constexpr (kIsRoomy) {
    return concatenated(most, std::array{stencil<Stored, false, false, 7, 1>()});
  } else {
    return most;
  }
}

/// In f32, the tiles of kernels.h are as fast on whatever is left out here.
template <class Wide>
constexpr auto wide_stencils() {
  const std::array dense{stencil<Wide, true, false, 3, 1>(), stencil<Wide, true, true, 3, 1>(),
                         stencil<Wide, true, false, 5, 1>(), stencil<Wide, true, true, 5, 1>()};
  if constexpr (kIsRoomy) {
    return concatenated(dense, std::array{stencil<Wide, false, false, 3, 1, true>(),
                                          stencil<Wide, false, true, 3, 1, true>(),
                                          stencil<Wide, false, false, 3, 2, true>(),
                                          stencil<Wide, false, true, 3, 2, true>()});
  } else {
    return dense;
  }
}

template <class Wide, class... Narrower>
constexpr auto all_stencils() {
  if constexpr (kLanes<Wide> == 1) {
    return std::array<StencilKernel, 0>{};
  } else {
    return concatenated(wide_stencils<Wide>(), narrow_stencils<Narrower>()...);
  }
}

void spread(const std::byte* staged, Index pixels, Index bytes, std::byte* y, Index step) {
  const auto* from = reinterpret_cast<const std::uint8_t*>(staged);
  auto* to = reinterpret_cast<std::uint8_t*>(y);
  for (; pixels > 0; --pixels, from += kStagedPitch, to += step) {
    for_vectors<std::uint8_t>(bytes, [=](Index at, Index count) GRADINE_INLINE {
      store(load(from + at, count), to + at, count);
    });
  }
}

constexpr auto kStencils = all_stencils<float, BFloat16, Half>();
constexpr StencilKernels kStencilKernels{kLanes<float>, kStencils, spread};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
const StencilKernels& StencilKernels::get(Isa isa) { GRADINE_RETURN_KERNELS(kStencilKernels); }
}  // namespace gradine
#endif
