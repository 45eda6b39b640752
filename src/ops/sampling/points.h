// Where a point lies on one axis of an image. Every back end must evaluate these formulas as they
// stand, in `T`, to agree on the side of an edge where a point falls.
#pragma once

#include <gradine/ops/sampling.h>

#include <cmath>

#include "backends/host_device.h"
#include "core/index.h"

namespace gradine::sampling {

/// The a of Keys's cubic.
inline constexpr double kCubic = -0.75;

/// From this many pixels beyond the first or last one, no tap reaches the image.
inline constexpr int kMargin = 3;

/// A coordinate in pixels, with its derivative in the coordinate as it was given.
template <class T>
struct Placed {
  T position;
  T lever;
};

struct PointRule {
  /// The pixels that a point reads along an axis.
  constexpr int taps() const {
    return mode == GridMode::nearest ? 1 : mode == GridMode::bilinear ? 2 : 4;
  }
  /// The position of the image's first edge.
  constexpr double edge() const { return align_corners ? 0 : -0.5; }

  /// The position is NaN, or within `kMargin` of the image. The padding is applied to it as far as
  /// it can be: the taps of a bicubic point still need `padded`.
  template <class T>
  GRADINE_HOST_DEVICE Placed<T> place(T coordinate, T size) const {
    const T scale = from_zero ? size : (align_corners ? size - 1 : size) / 2;
    Placed<T> at{(from_zero ? coordinate : coordinate + 1) * scale + static_cast<T>(edge()), scale};
    if (padding == GridPadding::reflection) at = reflected(at, size);
    if (padding == GridPadding::zeros || mode == GridMode::bicubic) {
      return {std::clamp<T>(at.position, -kMargin, size - 1 + kMargin), at.lever};
    }
    const bool is_clipped = at.position <= 0 || at.position >= size - 1;
    return {std::clamp<T>(at.position, 0, size - 1), is_clipped ? 0 : at.lever};
  }

  /// The pixel that a tap reads, which is outside the image only if zeros surround that.
  template <class T>
  GRADINE_HOST_DEVICE T padded(T tap, T size) const {
    if (padding == GridPadding::zeros) return tap;
    if (padding == GridPadding::reflection) tap = reflected<T>({tap, 1}, size).position;
    return std::clamp<T>(tap, 0, size - 1);
  }

  template <class T>
  GRADINE_HOST_DEVICE Placed<T> reflected(Placed<T> at, T size) const {
    const T period = std::max<T>(2 * (align_corners ? size - 1 : size), 1);
    const T from_edge = at.position - static_cast<T>(edge());
    const T forth = std::abs(from_edge) - std::floor(std::abs(from_edge) / period) * period;
    const bool is_mirrored = forth > period - forth;
    // Far from the image, rounding may leave `forth` outside its period.
    return {std::max<T>(is_mirrored ? period - forth : forth, 0) + static_cast<T>(edge()),
            is_mirrored != (from_edge < 0) ? -at.lever : at.lever};
  }

  GridMode mode = GridMode::bilinear;
  GridPadding padding = GridPadding::zeros;
  bool align_corners = false;
  /// The image spans the coordinates from 0 to 1, and not from -1 to 1.
  bool from_zero = false;
};

}  // namespace gradine::sampling
