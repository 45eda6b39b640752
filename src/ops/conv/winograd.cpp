#include "ops/conv/winograd.h"

#include "core/geometry.h"
#include "ops/conv/partial_sums.h"
#include "ops/conv/winograd_step.h"

namespace gradine {
namespace {

/// The side of a tile of outputs.
Index tile_step(const Window& window) { return kWinogradSide + 1 - window.back().kernel; }

Tiled tiled_data(const Buffer& data, const Window& window, Index step, Index groups) {
  Shape shape = data.shape();
  shape[1] /= groups;
  return {data.view(shape, data.strides()), TileGrid(data, window, step),
          step + window.back().kernel - 1, shape[1]};
}

Tiled tiled_inputs(const Buffer& x, const Window& window, Index groups) {
  return tiled_data(x, window, tile_step(window), groups);
}

Tiled tiled_outputs(const Buffer& y, const Window& window, Index groups) {
  Window pointwise;
  for (int i = 0; i < kSpatialAxes; ++i) {
    pointwise[i] = {.in = window[i].out, .out = window[i].out, .dilation = window[i].dilation};
  }
  return tiled_data(y, pointwise, tile_step(window), groups);
}

/// `w` is [G, O/G, I/G, depth, height, width], with contiguous output channels.
Tiled tiled_weights(const Buffer& w) {
  Window whole;
  for (int i = 0; i < kSpatialAxes; ++i)
    whole[i] = {.in = w.shape()[3 + i], .kernel = w.shape()[3 + i]};
  const Buffer images =
      w.view(part_of(w.shape(), 1), part_of(w.strides(), 1)).permuted({1, 0, 2, 3, 4});
  return {images, TileGrid(images, whole, 1), whole.back().kernel, w.strides()[0]};
}

/// The order of the weights' axes in memory, but with output channels last. Between the two there
/// is one plain transposition at most.
Dims outputs_last(const Spec& w) {
  Dims order;
  for (const Index axis : memory_order(w)) {
    if (axis != 1) order.push_back(axis);
  }
  return joined(order, {1});
}

/// Counts multiply-adds, for each tap of the depth. A transform takes as long as 8 of them for each
/// of its points, and works on whole vectors. The weights' is half as long again, for their
/// packing.
bool saves_time(ConvShape shape, ConvPass pass) {
  if (pass == ConvPass::backward_data) std::swap(shape.in_channels, shape.out_channels);
  constexpr double kTransform = 8;
  constexpr Index kVector = 8;
  const auto& [depth, height, width] = shape.window;
  const Index step = tile_step(shape.window);
  const auto real = [](Index value) { return static_cast<double>(value); };
  const double images = real(shape.batch * depth.out);
  const double tiles =
      images * real(TileGrid::count_along(height, step) * TileGrid::count_along(width, step));
  const double ins = real(shape.in_channels);
  const double outs = real(round_up(shape.out_channels, kVector));
  const double transforms =
      tiles * (real(round_up(shape.in_channels, kVector)) + outs) + 1.5 * ins * outs;
  const double direct =
      images * real(height.out * width.out) * real(height.kernel * width.kernel) * ins * outs;
  return kWinogradPoints * (tiles * ins * outs + kTransform * transforms) < direct;
}

}  // namespace

template <class T>
std::string_view WinogradConv<T>::declines(const ConvShape& shape, ConvPass pass,
                                           Precision precision) {
  const auto& [depth, height, width] = shape.window;
  if (precision == Precision::high) return "it is not exact, as high precision must be";
  if (height.kernel != width.kernel || width.kernel < kSmallestTile ||
      width.kernel > kLargestTile) {
    return "it needs a square kernel of 2 to 5";
  }
  if (depth.stride * height.stride * width.stride != 1) return "it needs a stride of 1";
  if (!saves_time(shape, pass)) return "it needs more channels or pixels to pay for its transforms";
  return {};
}

template <class T>
void WinogradConv<T>::forward(Planner& plan, const Correlation& problem) {
  const Buffer w =
      plan.converted(problem.w, dtype_of<T>(), Layout::ordered(outputs_last(problem.w)));
  add_winograd_steps<T>(plan, {.x = tiled_inputs(problem.x, problem.window, problem.groups()),
                               .right = tiled_weights(problem.flipped ? with_reversed_taps(w) : w),
                               .result = tiled_outputs(problem.y, problem.window, problem.groups()),
                               .bias = problem.bias,
                               .groups = problem.groups(),
                               .depth_taps = problem.window[0].kernel});
}

template <class T>
void WinogradConv<T>::backward_data(Planner& plan, const Correlation& problem) {
  forward(plan, phases_of(problem).front());
}

template <class T>
void WinogradConv<T>::backward_weights(Planner& plan, const WeightGradient& problem) {
  const auto& [shape, x, dy, dw] = problem;
  const Tiled inputs = tiled_inputs(x, shape.window, shape.groups);
  // A share's transform back costs as much as 8 more tiles, and its f32 sum must not grow too long.
  constexpr Index kFewestTilesAShare = 256;
  constexpr Index kMostTilesAShare = 1 << 16;
  const Index tiles = inputs.grid.count();
  const PartialSums sums(plan, problem, dtype_of<T>(), outputs_last(dw),
                         ceil_div(tiles, kMostTilesAShare),
                         std::min(tiles / kFewestTilesAShare, kConvTasks));
  add_winograd_steps<T>(plan, {.x = inputs,
                               .right = tiled_outputs(dy, shape.window, shape.groups),
                               .result = tiled_weights(sums.first()),
                               .groups = shape.groups,
                               .depth_taps = shape.window[0].kernel,
                               .is_gradient = true,
                               .shares = sums.shares(),
                               .share_stride = sums.stride()});
  sums.add_up(plan);
}

template struct WinogradConv<float>;
template struct WinogradConv<double>;

}  // namespace gradine
