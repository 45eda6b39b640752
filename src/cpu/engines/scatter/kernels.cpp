#include "cpu/engines/scatter/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/engines/scatter/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/engines/scatter/pixel-inl.h"

// Structs are copied into the loops, since for all the compiler knows a vector store might change
// them.
HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

using namespace ordered_scatter;

/// Counts a term of a pixel whose sum is now `sum`, and returns what stays of that sum.
template <class Format, class T, class Pixel>
HWY_INLINE Pixel counted(const Format& format, const Sums<T>& dx, Index pixel, const Pixel& sum) {
  constexpr int kBlock = Sums<T>::kBlock;
  const int count = ++dx.counts[pixel];
  if (HWY_LIKELY(count % kBlock != 0)) return sum;
  T* const total = dx.totals + pixel * Format::kChannels;
  const Pixel before = count > kBlock ? format.read(total) : Format::zero();
  const Pixel after = Format::plus(before, sum);
  format.write(after, total);
  dx.counts[pixel] = kBlock;
  *dx.has_totals = true;
  // What the total had no bits for stays, as in Kahan's summation.
  return Format::each([&](int v) GRADINE_INLINE {
    return hn::IfThenElseZero(hn::IsFinite(after[v]), sum[v] - (after[v] - before[v]));
  });
}

template <class T, int kVectors>
struct Bins : PixelFormat<T, kVectors> {
  using Format = PixelFormat<T, kVectors>;
  using Format::kChannels, Format::mul_add, Format::read, Format::times, Format::write;
  using typename Format::Pixel;

  static void gather(const T* x, Index width, const Footprint<T>& bin, T* y) {
    Pixel total = Format::zero();
    for (const Tap<T>& row : bin.rows) {
      const T* const line = x + row.pixel * width * kChannels;
      Pixel sum = Format::zero();
      for (const Tap<T>& column : bin.columns) {
        sum = mul_add(column.weight, read(line + column.pixel * kChannels), sum);
      }
      total = mul_add(row.weight, sum, total);
    }
    write(times(bin.scale, total), y);
  }

  static void scatter(const T* dy, const Footprint<T>& bin, const Sums<T>& sums, Index width) {
    const Sums<T> dx = sums;
    const Pixel share = times(bin.scale, read(dy));
    const std::span<const Tap<T>> columns = bin.columns;
    for (const Tap<T>& row : bin.rows) {
      const Index line = row.pixel * width;
      const Pixel row_share = times(row.weight, share);
      for (const Tap<T>& column : columns) {
        const Index pixel = line + column.pixel;
        T* const to = dx.image.data + pixel * kChannels;
        write(counted(Format(), dx, pixel, mul_add(column.weight, row_share, read(to))), to);
      }
    }
  }

  static void slopes(const T* x, Index width, const Footprint<T>& bin, const T* dy, T* slopes) {
    const Pixel gradient = read(dy);
    Vec<T> across = zeros<T>();
    Vec<T> down = zeros<T>();
    for (const Tap<T>& row : bin.rows) {
      const T* const line = x + row.pixel * width * kChannels;
      Vec<T> level = zeros<T>();
      Vec<T> rise = zeros<T>();
      for (const Tap<T>& column : bin.columns) {
        const Vec<T> product = Format::dot(gradient, read(line + column.pixel * kChannels));
        level = hn::MulAdd(splat(column.weight), product, level);
        rise = hn::MulAdd(splat(column.slope), product, rise);
      }
      across = hn::MulAdd(splat(row.weight), rise, across);
      down = hn::MulAdd(splat(row.slope), level, down);
    }
    slopes[0] = bin.scale * sum_of_lanes<T>(across);
    slopes[1] = bin.scale * sum_of_lanes<T>(down);
  }

  static constexpr typename Kernels<T>::OfBins kKernels{gather, scatter, slopes};
};

/// Calls `visit(format, first)` for pieces that cover the channels. A slab's are one piece.
template <class T, class Visit>
HWY_INLINE void for_pieces(Index channels, const Visit& visit) {
  constexpr Index kWidest = kMostVectors * kLanes<T>;
  Index first = 0;
  for (; first + kWidest <= channels; first += kWidest) {
    visit(PixelFormat<T, kMostVectors>(), first);
  }
  const Index vectors = (channels - first) / kLanes<T>;
  if (vectors == 3) visit(PixelFormat<T, 3>(), first);
  if (vectors == 2) visit(PixelFormat<T, 2>(), first);
  if (vectors == 1) visit(PixelFormat<T, 1>(), first);
  if constexpr (kLanes<T> > 1) {
    const Index rest = channels % kLanes<T>;
    if (rest == 0) return;
    if (rest == 1) return visit(PixelFormat<T, 1, 1>(), channels - rest);
    if constexpr (kLanes<T> > kNarrowChannels) {
      if (rest == kNarrowChannels) {
        return visit(PixelFormat<T, 1, kNarrowChannels>(), channels - rest);
      }
    }
    visit(PartialFormat<T>{{}, static_cast<std::uint8_t>(rest)}, channels - rest);
  }
}

template <class T>
alignas(kCacheLine) constexpr std::array<T, kMostVectors * kLanes<T>> kBlack{};

/// Selects an address, since a branch would be mispredicted along the image's border.
template <class T, class Format>
HWY_INLINE auto read_pixel(const Format& format, Rows<const T> x, Index first, Index pixel) {
  const auto inside = reinterpret_cast<std::uintptr_t>(x.data) +
                      static_cast<std::uintptr_t>(first + pixel * x.stride) * sizeof(T);
  const auto outside = reinterpret_cast<std::uintptr_t>(kBlack<T>.data());
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return format.read(reinterpret_cast<const T*>(pixel < 0 ? outside : inside));
}

template <class T, class F>
HWY_NOINLINE void gather_piece(F format, Index first, const Quads<T>& given, Rows<const T> x,
                               Rows<T> y) {
  const Quads<T> quads = given;
  for (Index i = 0; i < quads.outputs; ++i) {
    auto sum = F::zero();
    for (Index j = 0, at = i * quads.output_step; j < quads.per_output; ++j, at += quads.step) {
      const Quad<T>& w = quads.weights[at];
      const auto pixel = [&](int k) GRADINE_INLINE {
        return read_pixel(format, x, first, quads.pixels[at][k]);
      };
      const auto top = F::mul_add(w[1], pixel(1), F::times(w[0], pixel(0)));
      sum = F::plus(sum, F::mul_add(w[3], pixel(3), F::mul_add(w[2], pixel(2), top)));
    }
    format.write(sum, y[i] + first);
  }
}

template <class T, class F>
HWY_NOINLINE void scatter_piece(F format, Index first, const Quads<T>& given, Rows<const T> dy,
                                const Sums<T>& sums) {
  const Quads<T> quads = given;
  const Sums<T> dx = sums;
  const auto owned = static_cast<std::uint64_t>(dx.band.size());
  for (Index i = 0; i < quads.outputs; ++i) {
    const auto gradient = format.read(dy[i] + first);
    for (Index j = 0, at = i * quads.output_step; j < quads.per_output; ++j, at += quads.step) {
      // One term after the other, since two may have one pixel.
      unrolled<4>([&](int k) GRADINE_INLINE {
        const Index pixel = quads.pixels[at][k];
        if (HWY_UNLIKELY(static_cast<std::uint64_t>(pixel - dx.band.begin) >= owned)) return;
        T* const to = dx.image[pixel] + first;
        const auto sum = F::mul_add(quads.weights[at][k], gradient, format.read(to));
        format.write(dx.counts ? counted(format, dx, pixel, sum) : sum, to);
      });
    }
  }
}

/// Adds the sums of the lanes of four vectors to `to`, or with `is_first` sets it to them.
template <class D, class V, class T>
HWY_INLINE void add_lanes(D tag, const Quad<V>& vectors, bool is_first, Quad<T>& to) {
  if constexpr (sizeof(T) == 4 && hn::MaxLanes(D()) >= 4) {
    // Two rounds leave the four sums in each block of four lanes, and then the blocks are added.
    const auto merged = [&](V a, V b) GRADINE_INLINE {
      return InterleaveLower(tag, a, b) + InterleaveUpper(tag, a, b);
    };
    const auto folded = [](const auto& self, auto whole, auto vector) GRADINE_INLINE {
      if constexpr (hn::MaxLanes(decltype(whole)()) == 4) {
        return vector;
      } else {
        const hn::Half<decltype(whole)> half;
        return self(self, half, LowerHalf(half, vector) + UpperHalf(half, vector));
      }
    };
    const hn::CappedTag<T, 4> four;
    const auto sums =
        folded(folded, tag, merged(merged(vectors[0], vectors[2]), merged(vectors[1], vectors[3])));
    hn::StoreU(is_first ? sums : sums + hn::LoadU(four, to.data()), four, to.data());
  } else {
    unrolled<4>([&](int k) GRADINE_INLINE {
      const T sum = hn::GetLane(hn::SumOfLanes(tag, vectors[k]));
      to[k] = is_first ? sum : sum + to[k];
    });
  }
}

template <class T, class F>
HWY_NOINLINE void correlate_piece(F format, Index first, const Quads<T>& given, Rows<const T> x,
                                  Rows<const T> dy, Quad<T>* dots) {
  const Quads<T> quads = given;
  for (Index i = 0; i < quads.outputs; ++i) {
    const auto gradient = format.read(dy[i] + first);
    for (Index j = 0, at = i * quads.output_step; j < quads.per_output; ++j, at += quads.step) {
      Quad<typename F::V> products;
      unrolled<4>([&](int k) GRADINE_INLINE {
        products[k] = F::dot(gradient, read_pixel(format, x, first, quads.pixels[at][k]));
      });
      add_lanes(typename F::D(), products, first == 0, dots[at]);
    }
  }
}

template <class T>
void gather(const Quads<T>& quads, Index channels, Rows<const T> x, Rows<T> y) {
  for_pieces<T>(channels, [&](auto format, Index first)
                              GRADINE_INLINE { gather_piece(format, first, quads, x, y); });
}

template <class T>
void scatter(const Quads<T>& quads, Index channels, Rows<const T> dy, const Sums<T>& dx) {
  for_pieces<T>(channels, [&](auto format, Index first)
                              GRADINE_INLINE { scatter_piece(format, first, quads, dy, dx); });
}

template <class T>
void correlate(const Quads<T>& quads, Index channels, Rows<const T> x, Rows<const T> dy,
               Quad<T>* dots) {
  for_pieces<T>(channels, [&](auto format, Index first) GRADINE_INLINE {
    correlate_piece(format, first, quads, x, dy, dots);
  });
}

template <class T>
constexpr Kernels<T> kScatterKernels{.lanes = kLanes<T>,
                                     .gather = gather<T>,
                                     .scatter = scatter<T>,
                                     .correlate = correlate<T>,
                                     .of_bins = {Bins<T, 1>::kKernels, Bins<T, 2>::kKernels,
                                                 Bins<T, 3>::kKernels, Bins<T, 4>::kKernels}};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine::ordered_scatter {
GRADINE_EXPORT_KERNELS(Kernels, kScatterKernels);
}  // namespace gradine::ordered_scatter
#endif
