#include "ops/conv/grouped_rows.h"

namespace gradine {
namespace {

/// Taps this far apart meet columns a stride apart. Where the dilation allows none, it is beyond
/// the kernel.
Index tap_spacing(const WindowAxis& width) {
  if (width.stride % width.dilation != 0) return width.kernel;
  return std::min(width.stride / width.dilation, width.kernel);
}

/// The taps `[first, last)` that lie in the image, for one output.
std::pair<Index, Index> taps_in_image(const WindowAxis& axis, Index output) {
  Index first = 0;
  Index last = axis.kernel;
  while (first < last && axis.input_at(output, first) < 0) ++first;
  while (first < last && axis.input_at(output, last - 1) >= axis.in) --last;
  return {first, last};
}

}  // namespace

Index count_slides(const WindowAxis& width, Index taps) {
  Index slides = 0;
  for (Index first = 0; first < tap_spacing(width); ++first) {
    const Index chain = ceil_div(width.kernel - first, tap_spacing(width));
    slides += chain / taps + chain % taps;
  }
  return slides;
}

RowTiles::RowTiles(const Correlation& problem, const Sizes& sizes)
    : window_(problem.window), x_strides_(part_of(problem.x.strides(), 2)), sizes_(sizes) {
  const WindowAxis& width = window_[2];
  for (Index first = 0; first < tap_spacing(width); ++first) {
    for (Index tap = first; tap < width.kernel; tap += tap_spacing(width)) order_.push_back(tap);
  }

  const Dims kernel = extents(window_, &WindowAxis::kernel);
  const Dims w_strides = part_of(problem.w.strides(), 3);
  for_each_index(kernel, [&](Dims tap) {
    tap[2] = order_[tap[2]];
    for (int i = 0; problem.flipped && i < kSpatialAxes; ++i) tap[i] = kernel[i] - 1 - tap[i];
    taps_.push_back(dot(tap, w_strides));
  });

  for (Index first = 0; first < width.out; first += sizes.segment) {
    segments_.push_back(cut_segment(first, std::min(first + sizes.segment, width.out)));
  }
}

std::span<const Stretch> RowTiles::segment(Index index) const {
  if (index >= std::ssize(segments_)) return {};
  return segments_[index];
}

RowTiles::Inside RowTiles::inside(Index depth, Index height) const {
  const auto [first_layer, last_layer] = taps_in_image(window_[0], depth);
  const auto [first_row, last_row] = taps_in_image(window_[1], height);
  if (first_layer == last_layer || first_row == last_row) return {};
  return {last_layer - first_layer, last_row - first_row,
          window_[0].input_at(depth, first_layer) * x_strides_[0] +
              window_[1].input_at(height, first_row) * x_strides_[1],
          (first_layer * window_[1].kernel + first_row) * w_pitch()};
}

std::span<const Slide> RowTiles::repeat(const std::vector<Slide>& slides, const Inside& part,
                                        Slide* to) const {
  Slide* end = to;
  for (const Slide& slide : slides) {
    for (Index plane = 0; plane < sizes_.planes; ++plane) {
      for (Index layer = 0; layer < part.layers; ++layer) {
        const Index x = plane * sizes_.plane_stride + layer * window_[0].dilation * x_strides_[0];
        const Index w = (plane * window_[0].kernel + layer) * window_[1].kernel * w_pitch();
        *end++ = {slide.x + part.x + x, slide.w + part.w + w, slide.padding};
      }
    }
  }
  return {to, end};
}

std::vector<Stretch> RowTiles::cut_segment(Index first, Index last) const {
  const WindowAxis& width = window_[2];
  std::vector<Stretch> stretches;
  bool was_interior = false;
  for (Index pixels = 0; first < last; first += pixels) {
    pixels = even_part(last - first, sizes_.tile);
    const bool interior = width.input_at(first, 0) >= 0 &&
                          width.input_at(first + pixels - 1, width.kernel - 1) < width.in;
    if (interior && was_interior && stretches.back().pixels == pixels) {
      ++stretches.back().tiles;
    } else {
      stretches.push_back(stretch_at(first, pixels));
    }
    was_interior = interior;
  }
  return stretches;
}

Stretch RowTiles::stretch_at(Index first_pixel, Index pixels) const {
  const unsigned all_padding = (1U << pixels) - 1;
  Stretch stretch{first_pixel, pixels};
  for (Index position = 0; position < window_[2].kernel;) {
    if (const auto slide = slide_at(stretch, position, sizes_.taps); slide && sizes_.taps > 1) {
      stretch.slides.push_back(*slide);
      position += sizes_.taps;
    } else {
      const Slide single = *slide_at(stretch, position++, 1);
      if (single.padding != all_padding) stretch.singles.push_back(single);
    }
  }
  return stretch;
}

/// Empty if the packed taps from `position` on cannot be one slide.
std::optional<Slide> RowTiles::slide_at(const Stretch& stretch, Index position, Index taps) const {
  const WindowAxis& width = window_[2];
  const Index tap = order_[position];
  if (tap + (taps - 1) * tap_spacing(width) >= width.kernel) return {};

  const Index columns = stretch.pixels + taps - 1;
  unsigned padding = 0;
  for (Index column = 0; column < columns; ++column) {
    const Index input = width.input_at(stretch.first_pixel + column, tap);
    if (input < 0 || input >= width.in) padding |= 1U << column;
  }
  const unsigned left = (1U << fringe(taps)) - 1;
  const unsigned right = left << (columns - fringe(taps));
  const std::array skippable{0U, left, right, left | right};
  if (taps > 1 && std::ranges::count(skippable, padding) == 0) return {};
  return Slide{width.input_at(stretch.first_pixel, tap) * x_strides_[2], position * sizes_.line,
               padding};
}

}  // namespace gradine
