#include "ops/conv/grouped_rows.h"

namespace gradine {

RowTiles::RowTiles(const Correlation& problem, const Sizes& sizes)
    : window_(problem.window), x_strides_(part_of(problem.x.strides(), 2)), line_(sizes.line) {
  // Taps a stride apart share a slide. Where the dilation allows none, each tap is its own.
  const WindowAxis& width = window_[2];
  const Index spacing =
      width.stride % width.dilation == 0 ? width.stride / width.dilation : width.kernel;
  std::vector<Index> order;
  for (Index first = 0; first < std::min(spacing, width.kernel); ++first) {
    for (Index tap = first; tap < width.kernel;) {
      const Index count = even_part(ceil_div(width.kernel - tap, spacing), Slide::kMostTaps);
      slides_.push_back({tap, count});
      for (Index i = 0; i < count; ++i, tap += spacing) order.push_back(tap);
    }
  }

  const Dims kernel = extents(window_, &WindowAxis::kernel);
  const Dims w_strides = part_of(problem.w.strides(), 3);
  for_each_index(kernel, [&](Dims tap) {
    tap[2] = order[tap[2]];
    for (int i = 0; problem.flipped && i < kSpatialAxes; ++i) tap[i] = kernel[i] - 1 - tap[i];
    taps_.push_back(dot(tap, w_strides));
  });

  for (Index first = 0; first < width.out; first += sizes.segment) {
    segments_.push_back(cut_segment(first, std::min(first + sizes.segment, width.out), sizes.tile));
  }
}

std::span<const Stretch> RowTiles::segment(Index index) const {
  if (index >= std::ssize(segments_)) return {};
  return segments_[index];
}

KernelRow* RowTiles::list_rows(Index depth, Index height, Index planes, Index plane_stride,
                               KernelRow* rows) const {
  Index w = 0;
  for (Index plane = 0; plane < planes; ++plane) {
    for (Index i = 0; i < window_[0].kernel; ++i) {
      const Index z = window_[0].input_at(depth, i);
      for (Index j = 0; j < window_[1].kernel; ++j, w += window_[2].kernel * line_) {
        const Index y = window_[1].input_at(height, j);
        if (z < 0 || z >= window_[0].in || y < 0 || y >= window_[1].in) continue;
        *rows++ = {plane * plane_stride + z * x_strides_[0] + y * x_strides_[1], w};
      }
    }
  }
  return rows;
}

std::vector<Stretch> RowTiles::cut_segment(Index first, Index last, Index most_pixels) const {
  const WindowAxis& width = window_[2];
  std::vector<Stretch> stretches;
  bool was_inside = false;
  for (Index pixels = 0; first < last; first += pixels) {
    pixels = even_part(last - first, most_pixels);
    const bool inside = width.input_at(first, 0) >= 0 &&
                        width.input_at(first + pixels - 1, width.kernel - 1) < width.in;
    if (inside && was_inside && stretches.back().pixels == pixels) {
      ++stretches.back().tiles;
    } else {
      stretches.push_back({first, pixels, 1, slides_at(first, pixels)});
    }
    was_inside = inside;
  }
  return stretches;
}

std::vector<Slide> RowTiles::slides_at(Index first_pixel, Index pixels) const {
  const WindowAxis& width = window_[2];
  std::vector<Slide> slides;
  Index w = 0;
  for (const Taps& taps : slides_) {
    const Index columns = pixels + taps.count - 1;
    unsigned padding = 0;
    for (Index j = 0; j < columns; ++j) {
      const Index input = width.input_at(first_pixel + j, taps.first);
      if (input < 0 || input >= width.in) padding |= 1U << j;
    }
    if (padding != (1U << columns) - 1) {
      const Index x = width.input_at(first_pixel, taps.first) * x_strides_[2];
      slides.push_back({x, w, static_cast<int>(taps.count), padding});
    }
    w += taps.count * line_;
  }
  return slides;
}

}  // namespace gradine
