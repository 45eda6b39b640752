// The microkernels of the ordered-scatter engine, which serves operators that sample an image at
// places that their data gives.
//
// Such an operator is a sparse matrix: each output is a weighted sum of pixels, the same for many
// channels. `gather` multiplies by the matrix, `scatter` by its transpose, and `correlate` gives
// the gradient of its weights. Vectors run along the channels. The matrix comes in one of two
// forms: `Quads` for points, and a `Footprint` for a bin that covers many pixels.
#pragma once

#include "core/range.h"
#include "runtime/isa.h"

namespace gradine::ordered_scatter {

/// Channels that are contiguous, in rows that lie `stride` apart: a row for each pixel of an
/// image, or for each output.
template <class T>
struct Rows {
  T* operator[](Index row) const { return data + row * stride; }

  T* data;
  Index stride;
};

/// A value for each of four terms, such as a bilinear sample's corners in row-major order.
template <class T>
using Quad = std::array<T, 4>;

/// The pixel of a term that lies outside the image. It reads as zero, and takes no gradient.
inline constexpr std::int32_t kOutside = -1;

/// Output `i` is the sum of the quads at `i * output_step + j * step`, for `j` below `per_output`.
template <class T>
struct Quads {
  const Quad<std::int32_t>* pixels;
  const Quad<T>* weights;
  Index outputs;
  Index per_output = 1;
  Index output_step = 1;
  Index step = 1;
};

/// A pixel of one axis, with its weight in a bin and that weight's derivative in the bin's offset.
template <class T>
struct Tap {
  T weight;
  std::int32_t pixel;
  T slope;
};

/// All that a bin reads. A pixel's weight is the product of its row's, its column's and `scale`.
template <class T>
struct Footprint {
  std::span<const Tap<T>> rows;
  std::span<const Tap<T>> columns;
  T scale;
};

/// What a scatter adds to.
///
/// Any number of terms may crowd onto one pixel, and one accumulator would lose their low bits. So
/// each pixel counts its terms, and carries its sum over to a total after every `kBlock` of them.
template <class T>
struct Sums {
  static constexpr int kBlock = 256;

  Rows<T> image;
  /// The pixels that the task owns. Quads' terms on other pixels are left out.
  Range band;
  /// For each pixel, its terms since the last carry, plus `kBlock` if it has a total. Null if the
  /// caller's sums are short, and otherwise the image is a slab (slabs.h).
  std::uint16_t* counts = nullptr;
  /// At the same places as in `image`. They need not be initialised.
  T* totals = nullptr;
  /// Set when a pixel gets a total.
  bool* has_totals = nullptr;
};

/// Two sets of this many accumulators, and their operands, fit 16 registers.
inline constexpr int kMostVectors = 4;
/// The channels of a pixel in a part of a vector. Colour pictures would leave a whole one empty.
inline constexpr Index kNarrowChannels = 4;

template <class T>
struct Kernels {
  /// Over one bin of a slab that is `width` pixels wide. `y` and `dy` are one pixel of a slab.
  struct OfBins {
    void (*gather)(const T* x, Index width, const Footprint<T>& bin, T* y);
    /// The bin's rows lie in the band.
    void (*scatter)(const T* dy, const Footprint<T>& bin, const Sums<T>& dx, Index width);
    /// Sets the derivatives of ⟨y, dy⟩ in the bin's position: across, then down.
    void (*slopes)(const T* x, Index width, const Footprint<T>& bin, const T* dy, T* slopes);
  };

  Index lanes;
  /// Sets each output's row of `y`.
  void (*gather)(const Quads<T>& quads, Index channels, Rows<const T> x, Rows<T> y);
  /// Adds each output's row of `dy` to its pixels, in order.
  void (*scatter)(const Quads<T>& quads, Index channels, Rows<const T> dy, const Sums<T>& dx);
  /// Sets the dot product of each term's pixel with its output's row of `dy`.
  void (*correlate)(const Quads<T>& quads, Index channels, Rows<const T> x, Rows<const T> dy,
                    Quad<T>* dots);
  /// By the vectors in a pixel, less one.
  std::array<OfBins, kMostVectors> of_bins;

  static const Kernels& get(Isa isa);
};

}  // namespace gradine::ordered_scatter
