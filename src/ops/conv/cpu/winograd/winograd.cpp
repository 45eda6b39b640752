#include "ops/conv/cpu/winograd/winograd.h"

#include "cpu/gemm/split_k.h"
#include "ops/conv/cpu/winograd/step.h"

namespace gradine {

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
  const double transforms = kTransform * (real(round_up(shape.in_channels, kVector)) + outs);
  const Index side = width.stride > 1 ? 2 * kPhaseSide + 1 : kWinogradSide;
  const double points = real(side * side);
  const double direct =
      images * real(height.out * width.out) * real(height.kernel * width.kernel) * ins * outs;
  if (shape.x_shape().product() == 0 || direct == 0) return 1;
  return (points * tiles * (ins * outs + transforms) +
          kWinogradPoints * kWeightTransform * ins * outs) /
         direct;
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
  const auto has_phases = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 2 && axis.dilation == 1 && axis.in > 1;
  };
  if (height.stride * width.stride > 1 && !(has_phases(height) && has_phases(width)))
    return "it needs a stride of 1, or of 2 with a dense 3 x 3 kernel";
  if (width.stride > 1 && !std::is_same_v<T, float>) return "it takes a stride only in f32";
  if (depth.stride > 1 && pass == ConvPass::backward_data) return "it needs a stride of 1 in depth";
  if (shape.is_empty()) return "it needs data";
  if (width.stride == 1 && winograd_share(shape, pass) >= 1)
    return "it needs more channels or pixels to pay for its transforms";
  return kSupported;
}

template <class T>
bool WinogradConv<T>::is_preferred(const ConvCall& call) {
  const ConvShape& shape = call.shape;
  if (shape.window.back().stride == 1) return true;
  // Its products are small, and run at this much of the direct algorithm's speed.
  constexpr Index kManyChannels = 128;
  const double speed = std::min(shape.in_channels, shape.out_channels) < kManyChannels ? 0.8 : 0.9;
  return winograd_share(shape, call.pass) < speed;
}

template <class T>
void WinogradConv<T>::forward(Planner& plan, const Correlation& problem) {
  add_winograd_correlation<T>(plan, WinogradProduct(problem, ConvPass::forward));
}

template <class T>
void WinogradConv<T>::backward_data(Planner& plan, const Correlation& problem) {
  add_winograd_correlation<T>(plan, WinogradProduct(problem, ConvPass::backward_data));
}

template <class T>
void WinogradConv<T>::backward_weights(Planner& plan, const WeightGradient& problem) {
  const auto& [shape, x, dy, dw] = problem;
  WinogradProduct product({shape.window, x, dw, {}, dy}, ConvPass::backward_weights);
  // A share's transform back costs as much as 8 more tiles, and its f32 sum must not grow too long.
  constexpr Index kFewestTilesAShare = 256;
  constexpr Index kMostTilesAShare = 1 << 16;
  const Index tiles = product.tiles();
  const gemm::SplitK sums(plan, dw, dtype_of<T>(), outputs_last(dw),
                          {.fewest = ceil_div(tiles, kMostTilesAShare),
                           .wanted = std::min(tiles / kFewestTilesAShare, kEnoughTasks),
                           .operands = x.count() + dy.count()});
  product.w = sums.first();
  product.shares = sums.shares();
  add_winograd_gradient<T>(plan, product);
  sums.add_up(plan);
}

template struct WinogradConv<float>;
template struct WinogradConv<double>;

}  // namespace gradine
