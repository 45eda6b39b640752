// Every pass of pooling is a gather: each target pixel folds a box of source pixels, with vectors
// along channels. Forward, the targets are outputs. Backward, they are inputs.
#pragma once

#include <span>
#include <type_traits>

#include "core/index.h"
#include "simd/isa.h"

namespace gradine::pool {

/// `count` indices on one axis, from `first` on, at a step that is the same for the whole axis.
struct Span {
  Index first = 0;
  Index count = 0;
  /// This axis's factor in the divisor of an average.
  double divisor = 1;
};

/// Neighbouring targets in one row. Pixels are numbered within their plane, and each is `channels`
/// contiguous elements.
struct Strip {
  Index channels = 0;
  /// The elements before the planes.
  Index source_plane = 0;
  Index target_plane = 0;
  Index first_target = 0;
  /// The sources. Here `first` counts pixels, so the three add up to a box's first pixel.
  Span depth{};
  Span height{};
  std::span<const Span> widths{};
  /// The pixels between two sources in depth, height and width.
  std::array<Index, 3> steps{};
};

/// Positions have as many lanes as values.
template <class T>
using Position = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

template <class T>
struct Kernels {
  /// Sums each box, and divides by the product of its spans' divisors.
  void (*average)(const Strip&, const T* from, T* to);
  /// No box is empty. `positions` may be null.
  void (*max)(const Strip&, const T* x, T* y, Position<T>* positions);
  /// Sums the `dy` whose position is the target.
  void (*sum_chosen)(const Strip&, const Position<T>* positions, const T* dy, T* dx);
  /// Sums the `dy` whose `y` is the target's `x`.
  void (*sum_tied)(const Strip&, const T* x, const T* y, const T* dy, T* dx);
  /// True if every position is from 0 to `last`.
  bool (*within)(const Position<T>* positions, Index size, Position<T> last);

  static const Kernels& get(Isa isa);
};

}  // namespace gradine::pool
