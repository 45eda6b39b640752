#include "ops/conv/cpu/winograd/product.h"

#include "cpu/gemm/tables.h"

namespace gradine {
namespace {

/// The window of one tap whose inputs are the outputs of `window`.
Window over_outputs(Window window) {
  for (WindowAxis& axis : window)
    axis = {.in = axis.out, .out = axis.out, .dilation = axis.dilation};
  return window;
}

/// The windows over x and y of a phase at stride 2, as `TileGrid` takes them. In a data gradient,
/// `parities` are those of the pixels of dx. Otherwise they are those of the taps.
std::pair<Window, Window> phase_windows(const Correlation& problem, ConvPass pass,
                                        std::array<Index, 2> parities) {
  const bool is_backward = pass == ConvPass::backward_data;
  Window x =
      is_backward ? phases_of(problem)[2 * parities[0] + parities[1]].window : problem.window;
  Window y = over_outputs(x);
  for (int axis = 1; axis < kSpatialAxes; ++axis) {
    const Index parity = parities[axis - 1];
    if (is_backward) {
      const Index pixels = problem.window[axis].in;
      x[axis].out = ceil_div(pixels, 2);
      y[axis] = {.in = pixels, .out = x[axis].out, .stride = 2, .pad_begin = -parity};
    } else {
      x[axis].kernel = 2 - parity;
      x[axis].pad_begin -= parity;
    }
  }
  return {x, y};
}

/// Along an axis at stride 2, two taps have the first five points. All four pixels under a single
/// tap meet the sixth, which is that tap.
std::vector<Index> weight_points_along(Index taps, Index stride) {
  return taps == 1 ? std::vector<Index>(kPhaseSide, (kWinogradSide - 1) * stride)
                   : multiples(kPhaseSide + 1, stride);
}

}  // namespace

WinogradProduct::WinogradProduct(const Correlation& problem, ConvPass kind)
    : Correlation(problem), pass(kind) {
  flipped = pass == ConvPass::backward_data;
  const Index step = tile_step(window);
  if (window.back().stride == 1) {
    const Window own = flipped ? phases_of(problem).front().window : window;
    phases.push_back({TileGrid(x, own, step), TileGrid(y, over_outputs(own), step), kernel_side(),
                      kernel_side(), multiples(kWinogradPoints, 1)});
    return;
  }
  for (Index phase = 0; phase < kMostPhases; ++phase) {
    const auto [x_window, y_window] = phase_windows(problem, pass, {phase / 2, phase % 2});
    const Index height = x_window[1].kernel;
    const Index width = x_window[2].kernel;
    const std::vector<Index> rows = weight_points_along(height, kWinogradSide);
    const std::vector<Index> columns = weight_points_along(width, 1);
    phases.push_back({TileGrid(x, x_window, step), TileGrid(y, y_window, step), height, width,
                      height < width ? nested(columns, rows) : nested(rows, columns),
                      phase > 0 ? points() : 0});
  }
}

}  // namespace gradine
