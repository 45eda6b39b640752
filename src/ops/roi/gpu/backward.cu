#include "ops/roi/gpu/bins-inl.h"

namespace gradine::gpu {
namespace {

struct Around {
  constexpr Rectangle operator()(const Rectangle& a, const Rectangle& b) const {
    return {std::min(a.top, b.top), std::max(a.bottom, b.bottom), std::min(a.left, b.left),
            std::max(a.right, b.right)};
  }
};

constexpr bool holds(const Rectangle& rectangle, std::int32_t row, std::int32_t column) {
  return row >= rectangle.top && row <= rectangle.bottom && column >= rectangle.left &&
         column <= rectangle.right;
}

/// The bins that read one group's channels, as `roi::bins_of_group` has them.
struct GroupBins {
  constexpr GroupBins(const RoiGrid& grid, Index group) {
    const auto first_of = [](const Divisor& groups, const Divisor& bins, Index number) {
      return static_cast<std::uint32_t>(
          groups.quotient(number * bins.value() + groups.value() - 1));
    };
    const Index across = grid.groups_across.peel(group);
    top = first_of(grid.groups_down, grid.bins_down, group);
    left = first_of(grid.groups_across, grid.bins_across, across);
    columns = first_of(grid.groups_across, grid.bins_across, across + 1) - left;
    count = Index{first_of(grid.groups_down, grid.bins_down, group + 1) - top} * columns;
  }

  /// The place of one of them among all of a box's bins.
  constexpr Index at(const RoiGrid& grid, Index number) const {
    const auto own = static_cast<std::uint32_t>(number);
    return (top + own / columns) * grid.bins_across.value() + left + own % columns;
  }

  std::uint32_t top = 0;
  std::uint32_t left = 0;
  std::uint32_t columns = 0;
  Index count = 0;
};

/// The sum of the weights that a line's samples give to a pixel.
template <class T>
GRADINE_DEVICE T weight_on(Method method, const BinLine<T>& line, Index pixel, Index size) {
  if (takes_whole_pixels(method)) return 1;
  const auto pair = [&](Index i) { return neighbours_of(method, line, i, size); };
  Sum<T> weight;
  for (Index i = first_where(line.begin, line.end, [&](Index n) { return pair(n).high >= pixel; });
       i < line.end; ++i) {
    const Neighbours<T> own = pair(i);
    if (own.low > pixel) break;
    weight.add((own.low == pixel ? own.low_weight : 0) + (own.high == pixel ? own.high_weight : 0));
  }
  return weight.value();
}

/// One warp's part of `GatherImageGradient`.
template <class T>
class PixelGradient {
  using Kernel = GatherImageGradient<T>;

 public:
  GRADINE_DEVICE PixelGradient(const Kernel& kernel, const Thread& thread)
      : kernel_(kernel),
        thread_(thread),
        image_(thread.global_warp()),
        channel_(kernel.chunks.peel(image_) * Kernel::kChannels +
                 Index{thread.lane()} * kFloat4Size),
        label_(kernel.grid.classes.peel(image_)),
        place_(image_),
        column_(static_cast<std::int32_t>(kernel.width.peel(image_))),
        row_(static_cast<std::int32_t>(kernel.height.peel(image_))),
        group_(kernel.grid.groups.peel(image_)) {}

  GRADINE_DEVICE void run() {
    const roi::Pooling& pooling = kernel_.grid.pooling;
    if (image_ >= pooling.images) return;
    const BoxIndex& index = kernel_.index;
    const GroupBins bins(kernel_.grid, group_);
    const Rectangle* const boxes =
        index.boxes + (label_ * pooling.groups() + group_) * pooling.boxes;
    const Index end = index.reaches[2 * image_ + 1];
    for (Index first = pooling.boxes - index.reaches[2 * image_]; first < end; first += kLanes) {
      const Index box = first + thread_.lane();
      const bool near =
          box < end && index.images[box] == image_ && holds(boxes[box], row_, column_);
      for_lanes_where(thread_, near, [&](int lane) { add_box(first + lane, bins); });
    }
#pragma unroll
    for (int q = 0; q < Kernel::kFloat4s; ++q) {
      store_float4(kernel_.dx, offset(place_, q), size(q), values_of(sums_[q]));
    }
  }

 private:
  GRADINE_DEVICE Index channel(int vector) const {
    return channel_ + Index{vector} * kFloat4Size * kLanes;
  }
  GRADINE_DEVICE int size(int vector) const {
    return float4_count(channel(vector), kernel_.grid.class_channels);
  }
  /// Of one of this lane's float4s, at a pixel of dx or a bin of dy.
  GRADINE_DEVICE Index offset(Index place, int vector) const {
    const RoiGrid& grid = kernel_.grid;
    return place * grid.pooling.channels + label_ * grid.class_channels + channel(vector);
  }

  /// Each lane weighs one bin. Then all lanes add those that touch the pixel.
  GRADINE_DEVICE void add_box(Index box, const GroupBins& bins) {
    const roi::Pooling& pooling = kernel_.grid.pooling;
    const Index first_bin = (box * pooling.classes + label_) * pooling.bins();
    for (Index first = 0; first < bins.count; first += kLanes) {
      const bool exists = first + thread_.lane() < bins.count;
      const Index bin = exists ? bins.at(kernel_.grid, first + thread_.lane()) : 0;
      const bool touches = exists && holds(kernel_.index.bins[first_bin + bin], row_, column_);
      const T weight = touches ? weigh(kernel_.bins[first_bin + bin]) : 0;
      for_lanes_where(thread_, weight != 0, [&](int lane) {
        add_bin(box * pooling.bins() + thread_.shuffle(bin, lane), thread_.shuffle(weight, lane));
      });
    }
  }

  GRADINE_DEVICE T weigh(const TracedBin<T>& bin) const {
    const roi::Pooling& pooling = kernel_.grid.pooling;
    const T weight = weight_on(pooling.method, bin.down, row_, pooling.down.size) *
                     weight_on(pooling.method, bin.across, column_, pooling.across.size);
    return kernel_.count || kernel_.argmax != nullptr ? weight : weight / bin.count;
  }

  GRADINE_DEVICE void add_bin(Index place, T weight) {
    const Index pixel = row_ * kernel_.width.value() + column_;
#pragma unroll
    for (int q = 0; q < Kernel::kFloat4s; ++q) {
      const Index at = offset(place, q);
      const int count = size(q);
      if (count == 0) continue;
      Float4<T> terms = load_float4(kernel_.dy, at, count);
      for (T& term : terms) term *= weight;
      if (kernel_.count) {
        const Float4<T> given = load_float4(kernel_.count, at, count);
        for (int c = 0; c < kFloat4Size; ++c) terms[c] = given[c] <= 0 ? 0 : terms[c] / given[c];
      }
      for (int c = 0; c < kFloat4Size; ++c) {
        const bool lost =
            kernel_.argmax != nullptr && (c >= count || kernel_.argmax[at + c] != pixel);
        if (!lost) sums_[q][c].add(terms[c]);
      }
    }
  }

  const Kernel& kernel_;
  const Thread& thread_;
  /// These are peeled off the warp's number in this order, which leaves the image.
  Index image_;
  Index channel_;
  Index label_;
  Index place_;
  std::int32_t column_;
  std::int32_t row_;
  Index group_;
  std::array<Float4<Sum<T>>, Kernel::kFloat4s> sums_;
};

/// The bins along an axis whose offset is that of one part.
GRADINE_DEVICE Range bins_of_part(const roi::Pooling& pooling, const roi::PoolingAxis& axis,
                                  Index part) {
  const auto first_from = [&](Index least) {
    return first_where(0, axis.bins,
                       [&](Index bin) { return roi::part_of_bin(pooling, axis, bin) >= least; });
  };
  return {first_from(part), first_from(part + 1)};
}

}  // namespace

GRADINE_DEVICE void BoundMaxima::operator()(const Thread& thread) const {
  const Index bin = thread.global_warp();
  if (bin >= grid.all_bins()) return;
  const roi::Pooling& pooling = grid.pooling;
  const auto width = static_cast<std::int32_t>(pooling.across.size);
  Rectangle bounds;
  for (Index channel = thread.lane(); channel < pooling.channels; channel += kLanes) {
    const std::int32_t at = argmax[bin * pooling.channels + channel];
    if (at < -1 || at >= pooling.pixels()) {
      report(thread, bad_argmax, at, grid.bins.quotient(bin), pooling.pixels() - 1);
    } else if (at >= 0) {
      bounds = Around()(bounds, {at / width, at / width, at % width, at % width});
    }
  }
  bounds = warp_reduce(thread, bounds, Around());
  if (thread.lane() == 0) rectangles[bin] = bounds;
}

template <class T>
GRADINE_DEVICE void IndexBoxes<T>::operator()(const Thread& thread) const {
  const roi::Pooling& pooling = grid.pooling;
  Index box = thread.global();
  const Index group = grid.groups.peel(box);
  const Index label = grid.classes.peel(box);
  if (box >= pooling.boxes) return;
  const Index first_bin = (box * pooling.classes + label) * pooling.bins();
  const GroupBins own(grid, group);
  Rectangle bounds;
  for (Index i = 0; i < own.count; ++i) {
    bounds = Around()(bounds, index.bins[first_bin + own.at(grid, i)]);
  }
  index.boxes[(label * pooling.groups() + group) * pooling.boxes + box] = bounds;

  if (group > 0 || label > 0) return;
  const Index image = index.images[box] = bins[first_bin].image;
  if (image < 0) return;
  thread.atomic_max(&index.reaches[2 * image], pooling.boxes - box);
  thread.atomic_max(&index.reaches[2 * image + 1], box + 1);
}

template <class T>
GRADINE_DEVICE void GatherImageGradient<T>::operator()(const Thread& thread) const {
  PixelGradient<T>(*this, thread).run();
}

template <class T>
GRADINE_DEVICE void BinOffsetGradients<T>::operator()(const Thread& thread) const {
  const Index number = thread.global_warp();
  if (number >= grid.all_bins()) return;
  const BinPlace place(grid, number);
  const TracedBin<T> bin = bins[number];
  Sum<T> across;
  Sum<T> down;
  for (Index channel = Index{thread.lane()} * kFloat4Size; channel < grid.class_channels;
       channel += Index{kLanes} * kFloat4Size) {
    const int size = float4_count(channel, grid.class_channels);
    const Index at = place.pooled(grid) + channel;
    const Float4<T> divisors = count ? load_float4(count, at, size)
                                     : Float4<T>{bin.count, bin.count, bin.count, bin.count};
    Float4<T> shares = load_float4(dy, at, size);
    for (int c = 0; c < kFloat4Size; ++c) shares[c] /= divisors[c];
    for_each_sample(grid.pooling, bin, x, place.plane(grid, bin.image) + channel, size,
                    [&](const Corners<T>& corners) {
                      for (int c = 0; c < kFloat4Size; ++c) {
                        if (c >= size || divisors[c] <= 0) continue;
                        across.add(shares[c] * corners.slope_across(c));
                        down.add(shares[c] * corners.slope_down(c));
                      }
                    });
  }
  const T both[] = {warp_reduce(thread, across.value()), warp_reduce(thread, down.value())};
  if (thread.lane() > 0) return;
  terms[2 * number] = both[0] * bin.across.lever;
  terms[2 * number + 1] = both[1] * bin.down.lever;
}

template <class T>
GRADINE_DEVICE void SumOffsetGradients<T>::operator()(const Thread& thread) const {
  const roi::Pooling& pooling = grid.pooling;
  const Index offset = thread.global();
  const Index part = offset % pooling.parts();
  const Index plane = offset / pooling.parts();
  if (plane >= 2 * pooling.boxes * pooling.classes) return;
  const Range rows = bins_of_part(pooling, pooling.down, part / pooling.across.parts);
  const Range columns = bins_of_part(pooling, pooling.across, part % pooling.across.parts);
  const T* const own = terms + plane / 2 * 2 * pooling.bins() + plane % 2;
  Sum<T> sum;
  for (Index i = rows.begin; i < rows.end; ++i) {
    for (Index j = columns.begin; j < columns.end; ++j) {
      sum.add(own[2 * (i * pooling.across.bins + j)]);
    }
  }
  store(doffsets, offset, sum.value());
}

KernelTable roi_backward_kernels() {
  return kernels<BoundMaxima>() +
         real_kernels<IndexBoxes, GatherImageGradient, BinOffsetGradients, SumOffsetGradients>();
}

}  // namespace gradine::gpu
