// The geometry of a window that slides over one, two or three spatial axes.
#pragma once

#include <gradine/padding.h>

#include "core/window_axis.h"
#include "runtime/planner.h"

namespace gradine {

struct WindowOptions {
  Ints kernel;
  Ints stride;
  Ints dilation;
  Padding padding;
  /// Rounds the output's extent up, but never to a window that starts in the end padding.
  bool round_up = false;
};

/// Checks the options against the input's spatial extents, and deduces the output's.
Window make_window(const Shape& spatial, const WindowOptions& options);

/// One value for each of `axes` axes, from an option that has one or that many, each at least
/// `lowest`.
Dims per_axis(std::string_view name, const Ints& option, int axes, Index lowest);

/// A member of the window's last `axes` axes: `extents(window, &WindowAxis::out, 2)`.
Dims extents(const Window& window, Index WindowAxis::* member, int axes = kSpatialAxes);

/// `shape` with extents of 1 before its last `axes` ones, so that there are three.
Shape with_three_spatial_axes(const Shape& shape, int axes);

/// "1", "2,1", "same", or "0,0/1,1" for begins and ends that differ.
template <>
struct Spelling<Padding> {
  static std::string print(const Padding& padding);
  static Padding parse(std::string_view word);
};

}  // namespace gradine
