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
  if (pixel >= 0) *dx.has_totals = true;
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

  static void scatter(const T* dy, const Footprint<T>& bin, T* dx, Index width) {
    const Pixel share = times(bin.scale, read(dy));
    const std::span<const Tap<T>> columns = bin.columns;
    for (const Tap<T>& row : bin.rows) {
      T* const line = dx + row.pixel * width * kChannels;
      const Pixel row_share = times(row.weight, share);
      for (const Tap<T>& column : columns) {
        T* const pixel = line + column.pixel * kChannels;
        write(mul_add(column.weight, row_share, read(pixel)), pixel);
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

/// The kernels for one piece of the channels, which starts at `first`. `kNarrow` adds the promises
/// of `Kernels::of_narrow_slabs`.
template <class T, class F, bool kNarrow>
struct Piece {
  /// Calls `visit(quad)` for those of an output.
  template <class Visit>
  static HWY_INLINE void for_quads(const Quads<T>& quads, Index output, const Visit& visit) {
    if constexpr (kNarrow) return visit(output);
    for (Index j = 0; j < quads.per_output; ++j) visit(output * quads.output_step + j * quads.step);
  }

  template <class Element>
  HWY_INLINE Element* at(Rows<Element> image, Index pixel) const {
    return kNarrow ? image.data + pixel * F::kChannels : image[pixel] + first;
  }

  HWY_INLINE auto read(Rows<const T> x, Index pixel) const {
    return kNarrow || HWY_LIKELY(pixel >= 0) ? format.read(at(x, pixel)) : F::zero();
  }

  HWY_NOINLINE void gather(const Quads<T>& given, Rows<const T> x, Rows<T> y) const {
    const Piece piece = *this;
    const Quads<T> quads = given;
    for (Index i = 0; i < quads.outputs; ++i) {
      auto sum = F::zero();
      for_quads(quads, i, [&](Index quad) GRADINE_INLINE {
        auto part = F::zero();
        unrolled<4>([&](int k) GRADINE_INLINE {
          part = F::mul_add(quads.weights[quad][k], piece.read(x, quads.pixels[quad][k]), part);
        });
        sum = kNarrow ? part : F::plus(sum, part);
      });
      piece.format.write(sum, y[i] + piece.first);
    }
  }

  HWY_NOINLINE void scatter(const Quads<T>& given, Rows<const T> dy, const Sums<T>& sums) const {
    const Piece piece = *this;
    const Quads<T> quads = given;
    const Sums<T> dx = sums;
    const auto owned = static_cast<std::uint64_t>(dx.band.size());
    for (Index i = 0; i < quads.outputs; ++i) {
      const auto gradient = piece.format.read(dy[i] + piece.first);
      for_quads(quads, i, [&](Index quad) GRADINE_INLINE {
        // One term after the other, since two may have one pixel.
        unrolled<4>([&](int k) GRADINE_INLINE {
          const Index pixel = quads.pixels[quad][k];
          if (!kNarrow && HWY_UNLIKELY(static_cast<std::uint64_t>(pixel - dx.band.begin) >= owned))
            return;
          T* const to = piece.at(dx.image, pixel);
          const auto sum = F::mul_add(quads.weights[quad][k], gradient, piece.format.read(to));
          piece.format.write(kNarrow || dx.counts ? counted(piece.format, dx, pixel, sum) : sum,
                             to);
        });
      });
    }
  }

  HWY_NOINLINE void correlate(const Quads<T>& given, Rows<const T> x, Rows<const T> dy,
                              Quad<T>* dots) const {
    const Piece piece = *this;
    const Quads<T> quads = given;
    for (Index i = 0; i < quads.outputs; ++i) {
      const auto gradient = piece.format.read(dy[i] + piece.first);
      for_quads(quads, i, [&](Index quad) GRADINE_INLINE {
        Quad<typename F::V> products;
        unrolled<4>([&](int k) GRADINE_INLINE {
          products[k] = F::dot(gradient, piece.read(x, quads.pixels[quad][k]));
        });
        add_lanes(typename F::D(), products, kNarrow || piece.first == 0, dots[quad]);
      });
    }
  }

  F format;
  Index first;
};

/// Calls `visit(piece)` for pieces that cover the channels. A slab's are one piece.
template <class T, bool kNarrow, class Visit>
HWY_INLINE void for_pieces(Index channels, const Visit& visit) {
  const auto take = [&]<class F>(F format, Index first)
                        GRADINE_INLINE { visit(Piece<T, F, kNarrow>{format, first}); };
  const Index rest = channels % kLanes<T>;
  const Index whole = channels - rest;
  if constexpr (!kNarrow) {
    constexpr Index kWidest = kMostVectors * kLanes<T>;
    Index first = 0;
    for (; first + kWidest <= whole; first += kWidest) take(PixelFormat<T, kMostVectors>(), first);
    if (whole - first == 3 * kLanes<T>) take(PixelFormat<T, 3>(), first);
    if (whole - first == 2 * kLanes<T>) take(PixelFormat<T, 2>(), first);
    if (whole - first == kLanes<T>) take(PixelFormat<T, 1>(), first);
    if (rest == 0) return;
  }
  if constexpr (kLanes<T> > kNarrowChannels) {
    if (rest == kNarrowChannels) return take(PixelFormat<T, 1, kNarrowChannels>(), whole);
  }
  if constexpr (!kNarrow && kLanes<T> > 2) {
    if (rest > 1) return take(PartialFormat<T>{{}, static_cast<std::uint8_t>(rest)}, whole);
  }
  take(PixelFormat<T, 1, 1>(), channels - 1);
}

template <class T, bool kNarrow>
struct Pieces {
  static void gather(const Quads<T>& quads, Index channels, Rows<const T> x, Rows<T> y) {
    for_pieces<T, kNarrow>(channels, [&](auto piece) GRADINE_INLINE { piece.gather(quads, x, y); });
  }

  static void scatter(const Quads<T>& quads, Index channels, Rows<const T> dy, const Sums<T>& dx) {
    for_pieces<T, kNarrow>(channels,
                           [&](auto piece) GRADINE_INLINE { piece.scatter(quads, dy, dx); });
  }

  static void correlate(const Quads<T>& quads, Index channels, Rows<const T> x, Rows<const T> dy,
                        Quad<T>* dots) {
    for_pieces<T, kNarrow>(channels,
                           [&](auto piece) GRADINE_INLINE { piece.correlate(quads, x, dy, dots); });
  }

  static constexpr typename Kernels<T>::OfQuads kKernels{gather, scatter, correlate};
};

template <class T>
constexpr Kernels<T> kScatterKernels{.lanes = kLanes<T>,
                                     .of_quads = Pieces<T, false>::kKernels,
                                     .of_narrow_slabs = Pieces<T, true>::kKernels,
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
