// Pooling of row-major planes in f32, with vectors along their rows. Windows are separable: the
// rows of a window are first folded into a line in L1, whose margins stand for the padding, and the
// taps then slide along that line with no test for borders.
#pragma once

#include "cpu/engines/strip.h"
#include "runtime/isa.h"

namespace gradine::pool {

/// The sources of each target in a row. Those of target `j` are `taps.count` from
/// `j·source_stride + taps.first` on and `step` apart, less any that miss the row. With a target
/// stride of 2, targets `2j` and `2j + 1` share them: the first has the taps before `even_end`, and
/// the second those from `odd_begin` on.
struct Slide {
  Index sources = 0;
  Index targets = 0;
  Index source_stride = 1;
  Index target_stride = 1;
  Index step = 1;
  Span taps{};
  Index even_end = 0;
  Index odd_begin = 0;
};

/// Planes that are pooled side by side. They share the cost of the loops, and memory gives several
/// distant streams more than one.
inline constexpr int kPlanesAtOnce = 4;
/// The most columns in a sheet, and the most that a window spans. They bound the length of a line.
inline constexpr Index kMostColumns = 1024;
inline constexpr Index kLongestReach = 256;

/// The same rectangle of targets, in one layer of each of some planes.
struct Sheet {
  Slide slide;
  /// The elements in a plane.
  Index source_plane = 0;
  Index target_plane = 0;
  Index first_plane = 0;
  Index planes = 0;
  /// Within its plane, the pixel at which the first row starts. The first column is even.
  Index first_row = 0;
  Index first_column = 0;
  Index columns = 0;
  /// The sources of the layer and of each row, with `first` in pixels, and the steps within them.
  Span depth{};
  std::span<const Span> heights{};
  std::array<Index, 2> steps{};
  /// The rows of sources that a row of targets uses up, 1 or 2. It only paces the prefetches.
  Index pace = 1;
};

struct PlanarKernels {
  /// `divisors` has the width's factor for each column and a cache line more, or is null for 1.
  using Average = void(const Sheet&, const float* divisors, const float* from, float* to);
  /// Divides `rows` rows of `width` sources, `kMostColumns` in all at most. Each row is written
  /// `copies` times, with each of its elements twice. It spills up to a cache line past the last.
  using Enlarge = void(const float* from, Index rows, Index width, Index copies, float divisor,
                       float* to);
  /// No box is empty.
  using Max = void(const Sheet&, const float* x, float* y, std::int32_t* positions);

  /// Arrays are for source strides of 1 and 2. `spread` is for a target stride of 2.
  std::array<Average*, 2> average;
  Average* spread;
  Enlarge* enlarge;
  std::array<Max*, 2> max;
  std::array<Max*, 2> max_with_positions;

  static const PlanarKernels& get(Isa isa);
};

}  // namespace gradine::pool
