// Tracing bins, and the forward pass.
#include "ops/roi/gpu/bins-inl.h"

namespace gradine::gpu {
namespace {

/// `divisor` is multiplied by this axis's share of it.
template <class T>
GRADINE_DEVICE BinLine<T> trace_line(const roi::Pooling& pooling, const roi::PoolingAxis& axis,
                                     T low, T high, Index bin, T offset, Index& divisor) {
  const roi::Side<T> side = roi::side_of(pooling, low, high);
  BinLine<T> line{};
  line.lever = static_cast<T>(pooling.offset_scale) * side.length;
  Range range;
  if (takes_whole_pixels(pooling.method)) {
    range = roi::pixels_of(pooling, axis, side, bin);
    divisor *= range.size();
  } else {
    // Bisection, so that a huge box costs no more than the image.
    const roi::Samples<T> own = roi::samples_of(pooling, axis, side, bin, offset);
    const Index all = own.count;
    line.samples = {static_cast<std::int32_t>(all), own.origin, own.phase, own.length, own.divisor};
    const auto counts = [&](Index i) {
      return neighbours_of(pooling.method, line, i, axis.size).counts;
    };
    range.begin =
        first_where(0, all, [&](Index i) { return counts(i) || ascending(line.samples, i) > 0; });
    range.end = first_where(range.begin, all, [&](Index i) { return !counts(i); });
    divisor *= pooling.method == Method::corners ? range.size() : all;
    // One NaN is as good as many.
    if (is_nan(line.samples.origin)) range.end = std::min(range.end, range.begin + 1);
  }
  line.begin = static_cast<std::int32_t>(range.begin);
  line.end = static_cast<std::int32_t>(range.end);
  return line;
}

template <class T>
GRADINE_DEVICE Rectangle rectangle_of(const roi::Pooling& pooling, const TracedBin<T>& bin) {
  if (bin.down.begin >= bin.down.end || bin.across.begin >= bin.across.end) return {};
  const auto down = [&](Index i) {
    return neighbours_of(pooling.method, bin.down, i, pooling.down.size);
  };
  const auto across = [&](Index i) {
    return neighbours_of(pooling.method, bin.across, i, pooling.across.size);
  };
  return {down(bin.down.begin).low, down(bin.down.end - 1).high, across(bin.across.begin).low,
          across(bin.across.end - 1).high};
}

template <class T>
GRADINE_DEVICE TracedBin<T> trace(const TraceBins<T>& kernel, const BinPlace& place, const T* box) {
  const roi::Pooling& pooling = kernel.grid.pooling;
  T across = 0;
  T down = 0;
  if (kernel.offsets != nullptr) {
    const Index part = roi::part_of_bin(pooling, pooling.down, place.i) * pooling.across.parts +
                       roi::part_of_bin(pooling, pooling.across, place.j);
    const T* const pair =
        kernel.offsets + (place.box * pooling.classes + place.label) * 2 * pooling.parts() + part;
    across = pair[0];
    down = pair[pooling.parts()];
    // A NaN must show even if the other offset moves the bin out of the image.
    if (is_nan(across) || is_nan(down)) across = down = across + down;
  }
  Index divisor = 1;
  TracedBin<T> bin{};
  bin.down = trace_line(pooling, pooling.down, box[2], box[4], place.i, down, divisor);
  bin.across = trace_line(pooling, pooling.across, box[1], box[3], place.j, across, divisor);
  bin.count = static_cast<T>(divisor);
  bin.image = static_cast<std::int32_t>(box[0]);
  return bin;
}

/// Calls `visit(pixel, values)` for each whole pixel of the bin, in row-major order.
template <class T, class Visit>
GRADINE_DEVICE void for_each_pixel(const roi::Pooling& pooling, const TracedBin<T>& bin,
                                   const Reals<T>& x, Index plane, int count, const Visit& visit) {
  const auto width = static_cast<std::int32_t>(pooling.across.size);
#pragma unroll 1
  for (std::int32_t row = bin.down.begin; row < bin.down.end; ++row) {
#pragma unroll 1
    for (std::int32_t column = bin.across.begin; column < bin.across.end; ++column) {
      const std::int32_t pixel = row * width + column;
      visit(pixel, load_float4(x, plane + pixel * pooling.channels, count));
    }
  }
}

}  // namespace

template <class T>
GRADINE_DEVICE void TraceBins<T>::operator()(const Thread& thread) const {
  const Index number = thread.global();
  if (number >= grid.all_bins()) return;
  const BinPlace place(grid, number);
  const T* const box = rois + place.box * roi::kBoxValues;
  TracedBin<T> bin{};
  bin.image = -1;
  if (!is_image_index(box[0], grid.pooling.images)) {
    report(thread, bad_image, place.box, box[0], grid.pooling.images);
  } else if (!has_finite_corners(box + 1)) {
    report(thread, bad_corners, place.box, box[1], box[2], box[3], box[4]);
  } else {
    bin = trace(*this, place, box);
  }
  bins[number] = bin;
  if (rectangles != nullptr) rectangles[number] = rectangle_of(grid.pooling, bin);
}

template <class T>
GRADINE_DEVICE void PoolBins<T>::operator()(const Thread& thread) const {
  Index number = thread.global();
  const Index channel = float4s.peel(number) * kFloat4Size;
  if (number >= grid.all_bins()) return;
  const roi::Pooling& pooling = grid.pooling;
  const BinPlace place(grid, number);
  const TracedBin<T>& bin = bins[number];
  const int size = float4_count(channel, grid.class_channels);
  const Index plane = place.plane(grid, bin.image) + channel;
  const Index out = place.pooled(grid) + channel;

  Float4<T> result{};
  if (pooling.method == Method::maximum) {
    Float4<std::int32_t> best{-1, -1, -1, -1};
    for_each_pixel(pooling, bin, x, plane, size, [&](std::int32_t pixel, const Float4<T>& values) {
      for (int c = 0; c < kFloat4Size; ++c) {
        if (best[c] >= 0 && !(values[c] > result[c]) && !is_nan(values[c])) continue;
        result[c] = values[c];
        best[c] = pixel;
      }
    });
    for (int c = 0; c < kFloat4Size; ++c) {
      if (argmax != nullptr && c < size) argmax[out + c] = best[c];
    }
  } else {
    Float4<Sum<T>> sums;
    if (pooling.method == Method::average) {
      for_each_pixel(pooling, bin, x, plane, size, [&](std::int32_t, const Float4<T>& values) {
        for (int c = 0; c < kFloat4Size; ++c) sums[c].add(values[c]);
      });
    } else {
      with_known_type(x, [&](const Reals<T>& image) {
        for_each_sample(pooling, bin, image, plane, size, [&](const Corners<T, int>& corners) {
          for (int c = 0; c < kFloat4Size; ++c) sums[c].add(corners.value(c));
        });
      });
    }
    const T scale = 1 / std::max<T>(bin.count, 1);
    for (int c = 0; c < kFloat4Size; ++c) result[c] = sums[c].value() * scale;
  }
  store_float4(y, out, size, result);
  if (count) store_float4(count, out, size, {bin.count, bin.count, bin.count, bin.count});
}

KernelTable roi_kernels() { return real_kernels<TraceBins, PoolBins>() + roi_backward_kernels(); }

}  // namespace gradine::gpu
