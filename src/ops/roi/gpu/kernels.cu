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
GRADINE_DEVICE TracedBin<T> trace(const Thread& thread, const roi::Pooling& pooling,
                                  const Boxes<T>& boxes, const BinPlace& place) {
  const T* const box = boxes.rois + place.box * roi::kBoxValues;
  TracedBin<T> bin{};
  bin.image = -1;
  if (!is_image_index(box[0], pooling.images)) {
    report(thread, boxes.bad_image, place.box, box[0], pooling.images);
    return bin;
  }
  if (!has_finite_corners(box + 1)) {
    report(thread, boxes.bad_corners, place.box, box[1], box[2], box[3], box[4]);
    return bin;
  }
  T across = 0;
  T down = 0;
  if (boxes.offsets != nullptr) {
    const Index part = roi::part_of_bin(pooling, pooling.down, place.i) * pooling.across.parts +
                       roi::part_of_bin(pooling, pooling.across, place.j);
    const T* const pair = boxes.offsets + place.box * boxes.box_step +
                          (place.label * 2 * pooling.parts() + part) * boxes.value_step;
    across = pair[0];
    down = pair[pooling.parts() * boxes.value_step];
    // A NaN must show even if the other offset moves the bin out of the image.
    if (is_nan(across) || is_nan(down)) across = down = across + down;
  }
  Index divisor = 1;
  bin.down = trace_line(pooling, pooling.down, box[2], box[4], place.i, down, divisor);
  bin.across = trace_line(pooling, pooling.across, box[1], box[3], place.j, across, divisor);
  bin.count = static_cast<T>(divisor);
  bin.image = static_cast<std::int32_t>(box[0]);
  return bin;
}

/// Calls `visit(pixel)` for each whole pixel of the bin, in row-major order.
template <class T, class Visit>
GRADINE_DEVICE void for_each_pixel(const roi::Pooling& pooling, const TracedBin<T>& bin,
                                   const Visit& visit) {
  const auto width = static_cast<std::int32_t>(pooling.across.size);
#pragma unroll 1
  for (std::int32_t row = bin.down.begin; row < bin.down.end; ++row) {
#pragma unroll 1
    for (std::int32_t column = bin.across.begin; column < bin.across.end; ++column) {
      visit(row * width + column);
    }
  }
}

template <class T>
GRADINE_DEVICE T bin_sum(const roi::Pooling& pooling, const TracedBin<T>& bin, const T* plane) {
  Sum<T> sum;
  if (pooling.method == Method::average) {
    for_each_pixel(pooling, bin, [&](std::int32_t pixel) { sum.add(plane[pixel]); });
    return sum.value();
  }
  const auto width = static_cast<int>(pooling.across.size);
  for_each_position(pooling, bin, [&](const PixelPair<T>& v, const PixelPair<T>& u) {
    const auto row = [&](int i) {
      return blend(u.low_weight, plane[i * width + u.low], u.high_weight,
                   plane[i * width + u.high]);
    };
    sum.add(blend(v.low_weight, row(v.low), v.high_weight, row(v.high)));
  });
  return sum.value();
}

}  // namespace

template <class T>
GRADINE_DEVICE void TraceBins<T>::operator()(const Thread& thread) const {
  const Index number = thread.global();
  if (number >= grid.all_bins()) return;
  const TracedBin<T> bin = trace(thread, grid.pooling, boxes, BinPlace(grid, number));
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

  const auto pixel_at = [&](std::int32_t pixel) {
    return load_float4(x, plane + pixel * pooling.channels, size);
  };

  Float4<T> result{};
  if (pooling.method == Method::maximum) {
    Float4<std::int32_t> best{-1, -1, -1, -1};
    for_each_pixel(pooling, bin, [&](std::int32_t pixel) {
      const Float4<T> values = pixel_at(pixel);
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
      for_each_pixel(pooling, bin, [&](std::int32_t pixel) {
        const Float4<T> values = pixel_at(pixel);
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

template <class T>
GRADINE_DEVICE void PoolPlanes<T>::operator()(const Thread& thread, Shared& plane) const {
  const roi::Pooling& pooling = grid.pooling;
  const auto pixels = static_cast<int>(pooling.pixels());
  with_elements(x, [&](const auto* data) {
    const auto* const own = data + thread.block() * pixels;
    for (int pixel = thread.index(); pixel < pixels; pixel += kThreads)
      plane[pixel] = widen(own[pixel]);
  });
  thread.barrier();

  // Planes are numbered as bins are, with the image in the place of the box.
  BinPlace place(grid, thread.block());
  const Index image = place.box;
  const Index out = (thread.block() - image * pooling.classes * pooling.bins()) * pooling.boxes;
#pragma unroll 1
  for (place.box = thread.index(); place.box < pooling.boxes; place.box += kThreads) {
    // The first image's blocks also take the boxes of no image, and report them.
    const T index = boxes.rois[place.box * roi::kBoxValues];
    if ((is_image_index(index, pooling.images) ? static_cast<Index>(index) : 0) != image) continue;
    const TracedBin<T> bin = trace(thread, pooling, boxes, place);
    store(y, out + place.box,
          bin_sum(pooling, bin, plane.data()) * (1 / std::max<T>(bin.count, 1)));
    if (count) store(count, out + place.box, bin.count);
  }
}

KernelTable roi_kernels() {
  return real_kernels<TraceBins, PoolBins, PoolPlanes>() + roi_backward_kernels();
}

}  // namespace gradine::gpu
