#include "ops/conv/cpu/winograd/winograd.h"

#include "cpu/gemm/split_k.h"
#include "ops/conv/cpu/winograd/step.h"

namespace gradine {
namespace {

/// The side of a tile of outputs.
Index tile_step(const Window& window) { return kWinogradSide + 1 - window.back().kernel; }

Tiled tiled_inputs(const Buffer& x, const Window& window) {
  return {x, TileGrid(x, window, tile_step(window))};
}

Tiled tiled_outputs(const Buffer& y, const Window& window) {
  Window pointwise;
  for (int i = 0; i < kSpatialAxes; ++i) {
    pointwise[i] = {.in = window[i].out, .out = window[i].out, .dilation = window[i].dilation};
  }
  return {y, TileGrid(y, pointwise, tile_step(window))};
}

}  // namespace

/// Counts multiply-adds, for each tap of the depth. A transform takes as long as 8 of them for each
/// of its points, and works on whole vectors. That of the weights must transpose them as well.
double winograd_share(ConvShape shape, ConvPass pass) {
  if (pass == ConvPass::backward_data) std::swap(shape.in_channels, shape.out_channels);
  constexpr double kTransform = 8;
  constexpr double kWeightTransform = 12;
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
      kTransform * tiles * (real(round_up(shape.in_channels, kVector)) + outs) +
      kWeightTransform * ins * outs;
  const double direct =
      images * real(height.out * width.out) * real(height.kernel * width.kernel) * ins * outs;
  if (shape.x_shape().product() == 0 || direct == 0) return 1;
  return kWinogradPoints * (tiles * ins * outs + transforms) / direct;
}

template <class T>
Support WinogradConv<T>::supports(const ConvCall& call) {
  const auto& [shape, pass, precision, w] = call;
  const auto& [depth, height, width] = shape.window;
  if (precision == Precision::high) return "it is not exact, as high precision must be";
  if (height.kernel != width.kernel || width.kernel < kSmallestTile ||
      width.kernel > kLargestTile) {
    return "it needs a square kernel of 2 to 5";
  }
  if (depth.stride * height.stride * width.stride != 1) return "it needs a stride of 1";
  if (winograd_share(shape, pass) >= 1)
    return "it needs more channels or pixels to pay for its transforms";
  return kSupported;
}

template <class T>
void WinogradConv<T>::forward(Planner& plan, const Correlation& problem) {
  add_winograd_correlation<T>(plan, {.window = problem.window,
                                     .x = tiled_inputs(problem.x, problem.window),
                                     .y = tiled_outputs(problem.y, problem.window),
                                     .w = problem.w,
                                     .flipped = problem.flipped,
                                     .bias = problem.bias,
                                     .epilogue = problem.epilogue});
}

template <class T>
void WinogradConv<T>::backward_data(Planner& plan, const Correlation& problem) {
  forward(plan, phases_of(problem).front());
}

template <class T>
void WinogradConv<T>::backward_weights(Planner& plan, const WeightGradient& problem) {
  const auto& [shape, x, dy, dw] = problem;
  const Tiled inputs = tiled_inputs(x, shape.window);
  // A share's transform back costs as much as 8 more tiles, and its f32 sum must not grow too long.
  constexpr Index kFewestTilesAShare = 256;
  constexpr Index kMostTilesAShare = 1 << 16;
  const Index tiles = inputs.grid.count();
  const gemm::SplitK sums(plan, dw, dtype_of<T>(), outputs_last(dw),
                          {.fewest = ceil_div(tiles, kMostTilesAShare),
                           .wanted = std::min(tiles / kFewestTilesAShare, kEnoughTasks),
                           .operands = x.count() + dy.count()});
  add_winograd_gradient<T>(plan, {.window = shape.window,
                                  .x = inputs,
                                  .y = tiled_outputs(dy, shape.window),
                                  .w = sums.first(),
                                  .is_gradient = true,
                                  .shares = sums.shares()});
  sums.add_up(plan);
}

template struct WinogradConv<float>;
template struct WinogradConv<double>;

}  // namespace gradine
