#include "ops/conv/cpu/winograd/step.h"

namespace gradine {
namespace {

/// Weights up to this size are transformed once for all tasks, and read from the last cache. Tasks
/// then need few rows, and all their points stay in L2.
constexpr Index kSharedWeightBytes = 4 << 20;

/// With few channels, more rows take no more room, and what a product costs to set up shows less.
Index rows_beside_shared_weights(const WinogradProduct& product) {
  constexpr Index kFewestRows = 24;
  constexpr Index kChannels = 128;
  const Index times = kChannels / (product.in_channels() + product.out_channels());
  return kFewestRows * std::clamp<Index>(times, 1, 4);
}

/// A row of channels for each tile, as the GEMM's A and C.
template <class T>
Points points_in_rows(Index tiles, Index channels, Index panel) {
  constexpr Index kDenseChannels = 64;
  const Index pitch =
      channels > kDenseChannels ? odd_lines<T>(channels) : round_up(channels, kLineElements<T>);
  return {odd_lines<T>(tiles * pitch), pitch, panel};
}

/// As the GEMM's B. The channels are whole panels.
template <class T>
Points points_in_panels(Index tiles, Index channels, Index panel) {
  return {odd_lines<T>(tiles * channels), panel, tiles * panel};
}

Index weight_points(const WinogradProduct& product) {
  return part_of(product.w.shape(), 0, 4).product() * kWinogradPoints;
}

/// Where the points of few channels stay in L2, the products need not prefetch their own operands.
/// They fetch the next pixels instead, for which the transforms would otherwise wait.
template <class T>
bool prefetches_pixels(const WinogradProduct& product) {
  constexpr Index kWeightBytes = 640 << 10;
  constexpr Index kCachedData = 2 << 20;
  const auto& [depth, height, width] = product.window;
  return product.groups() * depth.kernel * height.dilation * width.dilation == 1 &&
         weight_points(product) * Index{sizeof(T)} <= kWeightBytes &&
         product.x.size_bytes() + product.y.size_bytes() > kCachedData;
}

}  // namespace

template <class T>
WinogradStep<T>::WinogradStep(Planner& plan, const WinogradProduct& given)
    : product(given),
      kernels(&WinogradKernels<T>::get(plan.isa())),
      weight_kernels(product.is_strided()
                         ? kernels->strided_weights
                         : kernels->weights[product.kernel_side() - kSmallestTile]),
      microkernel(&gemm::float_microkernel<T>(plan.isa())),
      shares_weights(!product.is_gradient() &&
                     weight_points(product) <= kSharedWeightBytes / Index{sizeof(T)}),
      rows(product.is_gradient() ? product.in_channels() : product.tiles(),
           shares_weights ? rows_beside_shared_weights(product) : kMostWinogradRows,
           gemm::kTileRows),
      depth(product.is_gradient() ? Blocks(product.tiles(), kDepth)
                                  : Blocks(product.in_channels(), kDepth, kLineElements<T>)),
      columns(product.out_channels(), kMostWinogradColumns, microkernel->nr) {
  const Index row_taps = product.is_gradient() ? product.depth_taps() : 1;
  balance(plan, {&rows, &columns}, product.groups() * product.shares * row_taps,
          static_cast<double>(weight_points(product)) * static_cast<double>(product.tiles()));
  tasks = {product.groups(), product.shares, row_taps * rows.count(), columns.count()};

  const Blocks& x_tiles = product.is_gradient() ? depth : rows;
  const Blocks& x_channels = product.is_gradient() ? rows : depth;
  left_layout = points_in_rows<T>(x_tiles.longest(), x_channels.longest(), microkernel->nr);
  right_layout = points_in_panels<T>(depth.longest(), columns.longest(), microkernel->nr);
  sums_layout = points_in_rows<T>(rows.longest(), columns.longest(), microkernel->nr);
  // Phases take turns in the scratch. Only beside weights that a task transforms itself, and so
  // should transform only once, do all of them keep their sums.
  left_layout.count = std::ranges::max(product.phases, {}, &WinogradPhase::points).points();
  if (product.is_gradient()) {
    right_layout.count = left_layout.count;
    // The guard's patches go there too.
    const Index patch = kWinogradPoints * std::ssize(product.phases);
    left_layout.count = std::max(left_layout.count, ceil_div(patch, depth.longest()));
  } else {
    sums_layout.count = shares_weights ? left_layout.count : product.points();
  }
  a_rows_ = multiples(rows.longest(), product.is_gradient() ? 1 : left_layout.tile_stride);
  a_depth_ = multiples(depth.longest(), product.is_gradient() ? left_layout.tile_stride : 1);
  c_rows_ = multiples(rows.longest(), sums_layout.tile_stride);

  using enum WeightBlocks::Direction;
  weights = WeightBlocks(
      product.w,
      {Blocks(product.groups(), 1), columns, x_channels, Blocks(product.depth_taps(), 1)},
      product.is_gradient() ? write : read, dtype_of<T>(), plan.isa());
  const Index readers = tasks.product() * (shares_weights ? depth_slices() : 1);
  weight_scratch = plan.worker_scratch<T>(weights.scratch().count(), readers);
  points_ = plan.worker_scratch<T>(
      left_layout.size() + sums_layout.size() + (shares_weights ? 0 : right_layout.size()),
      tasks.product());
  scratch_taps_ = tap_offsets(weights.scratch());
}

template <class T>
auto WinogradStep<T>::kernels_of(const WinogradPhase& phase) const
    -> const WinogradKernels<T>::ForData& {
  return product.is_strided() ? kernels->phases[phase.height_taps + phase.width_taps - 2]
                              : kernels->data[product.kernel_side() - kSmallestTile];
}

template <class T>
void WinogradStep<T>::transform(const Run& run, Kernel* kernel, const TileGrid& grid,
                                const Part& part, Transform<T> job) const {
  TileList list;
  const std::span tiles = grid.list(part.tiles, part.channels.depth_tap, list);
  const Index channel =
      part.group * (grid.data().shape()[1] / product.groups()) + part.channels.first;
  job.pixels = run.data<T>(grid.data()) + channel;
  job.row_stride = grid.row_stride();
  job.column_stride = grid.column_stride();
  job.tiles = tiles;
  job.channels = part.channels.count;
  if (job.bias != nullptr) job.bias += channel;
  if (part.phase.is_transposed()) {
    std::swap(job.row_stride, job.column_stride);
    for (WinogradTile& tile : tiles) std::swap(tile.rows, tile.columns);
  }
  kernel(job);
}

template <class T>
void WinogradStep<T>::interpolate(const Run& run, const Part& part, T* left,
                                  const Peaks<T>& peaks) const {
  transform(run, kernels_of(part.phase).interpolate, part.phase.x_grid, part,
            {.points = left, .layout = left_layout, .peaks = peaks});
}

template <class T>
void WinogradStep<T>::evaluate(const Run& run, const Part& part, T* right,
                               const Peaks<T>& peaks) const {
  transform(run, kernels_of(part.phase).evaluate, part.phase.y_grid, part,
            {.points = right, .layout = right_layout, .peaks = peaks});
}

template <class T>
void WinogradStep<T>::project(const Run& run, const Part& part, T* sums) const {
  transform(run, kernels_of(part.phase).project, part.phase.y_grid, part,
            {.points = sums,
             .layout = sums_layout,
             .bias = run.data<T>(product.bias),
             .accumulates = product.phases_share_y() && part.phase.first_point > 0});
}

template <class T>
void WinogradStep<T>::transform_weights(Kernel* kernel, T* scratch, Index ins, Index outs,
                                        const Points& layout, T* points,
                                        const Peaks<T>& peaks) const {
  const Dims& strides = weights.scratch().strides();
  const Index sign = product.flipped ? -1 : 1;
  const Index corner =
      product.flipped ? (product.kernel_side() - 1) * (strides[4] + strides[5]) : 0;
  TileList list;
  for (Index i = 0; i < ins; ++i) list[i] = {corner + i * strides[2], UINT8_MAX, UINT8_MAX};
  kernel({scratch, sign * strides[4], sign * strides[5], std::span(list).first(ins), outs, points,
          layout, nullptr, peaks});
}

template <class T>
void WinogradStep<T>::look_ahead(const Run& run, const Block& tiles, Index products,
                                 Upcoming& upcoming) const {
  if (!prefetches_pixels<T>(product)) return;
  const WinogradPhase& phase = product.phases.front();
  const Index bytes = phase.x_grid.queue_prefetch(run, tiles, upcoming.pixels) +
                      phase.y_grid.queue_prefetch(run, tiles, upcoming.pixels);
  upcoming.pace = round_up(ceil_div(bytes, products), kCacheLine);
}

template <class T>
void WinogradStep<T>::multiply(const WinogradPhase& phase, const Operands& points,
                               std::array<Index, 3> sizes, bool accumulate,
                               Upcoming& upcoming) const {
  const auto [left, sums, right] = points;
  // Points that share a point of the weights share their B, or in a gradient their C.
  const auto right_point = [&](Index p) {
    return product.is_gradient() ? p : phase.weight_points[p];
  };
  for (Index p = 0; p < phase.points(); ++p) {
    PrefetchQueue prefetches;
    if (upcoming.pace > 0) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      prefetches.add(reinterpret_cast<const std::byte*>(upcoming.pixels.take(upcoming.pace)),
                     upcoming.pace);
    } else if (p + 1 < phase.points()) {
      if (right_point(p + 1) != right_point(p))
        prefetches.add(right + right_point(p + 1) * right_layout.point_stride,
                       right_layout.point_stride);
      prefetches.add(left + (p + 1) * left_layout.point_stride, left_layout.point_stride);
    }
    const Index sum = product.is_gradient() ? phase.weight_points[p] : p;
    const bool is_begun = product.is_gradient() && p > 0 && sum == phase.weight_points[p - 1];
    microkernel->multiply({.rows = sizes[0],
                           .columns = sizes[1],
                           .depth = sizes[2],
                           .a = left + p * left_layout.point_stride,
                           .a_rows = a_rows_.data(),
                           .a_depth = a_depth_.data(),
                           .b = right + right_point(p) * right_layout.point_stride,
                           .b_panel_stride = right_layout.panel_stride,
                           .c = sums + sum * sums_layout.point_stride,
                           .c_rows = c_rows_.data(),
                           .accumulate = accumulate || is_begun,
                           .prefetches = &prefetches});
  }
}

template class WinogradStep<float>;
template class WinogradStep<double>;

}  // namespace gradine
