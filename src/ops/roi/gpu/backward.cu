// The backward pass, but for the gathering of the image's gradient.
#include "ops/roi/gpu/finder-inl.h"

namespace gradine::gpu {
namespace {

struct Around {
  constexpr Rectangle operator()(const Rectangle& a, const Rectangle& b) const {
    return {std::min(a.top, b.top), std::max(a.bottom, b.bottom), std::min(a.left, b.left),
            std::max(a.right, b.right)};
  }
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
  for (std::uint32_t i = 0; i < own.count; ++i) {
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
GRADINE_DEVICE void BinOffsetGradients<T>::operator()(const Thread& thread) const {
  const int lanes = 1 << lane_bits;
  const int lane = thread.index() & (lanes - 1);
  // Lanes past the end must still come to the shuffles.
  const bool exists = thread.global() >> lane_bits < grid.all_bins();
  const Index number = exists ? thread.global() >> lane_bits : 0;
  const BinPlace place(grid, number);
  const TracedBin<T> bin = bins[number];
  Sum<T> across;
  Sum<T> down;
  for (Index channel = Index{lane} * kFloat4Size; exists && channel < grid.class_channels;
       channel += Index{lanes} * kFloat4Size) {
    const int size = float4_count(channel, grid.class_channels);
    const Index at = place.pooled(grid) + channel;
    const Float4<T> divisors = count ? load_float4(count, at, size)
                                     : Float4<T>{bin.count, bin.count, bin.count, bin.count};
    Float4<T> shares = load_float4(dy, at, size);
    for (int c = 0; c < kFloat4Size; ++c) shares[c] /= divisors[c];
    for_each_sample(grid.pooling, bin, x, place.plane(grid, bin.image) + channel, size,
                    [&](const Corners<T, int>& corners) {
                      for (int c = 0; c < kFloat4Size; ++c) {
                        if (c >= size || divisors[c] <= 0) continue;
                        across.add(shares[c] * corners.slope_across(c));
                        down.add(shares[c] * corners.slope_down(c));
                      }
                    });
  }
  const T both[] = {warp_reduce(thread, across.value(), Plus(), lanes),
                    warp_reduce(thread, down.value(), Plus(), lanes)};
  if (lane > 0 || !exists) return;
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
         real_kernels<IndexBoxes, BinOffsetGradients, SumOffsetGradients>() + roi_gather_kernels();
}

}  // namespace gradine::gpu
