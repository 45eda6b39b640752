#include "ops/conv/cpu/grouped/rows.h"

#include <algorithm>
#include <bit>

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

/// Whether each tap lies in the image for all outputs `[first, last)`, or for none.
bool padded_alike(const WindowAxis& axis, Index first, Index last) {
  for (Index tap = 0; tap < axis.kernel; ++tap) {
    const Index begin = axis.input_at(first, tap);
    const Index end = axis.input_at(last - 1, tap);
    if ((begin < 0) != (end < 0) || (begin < axis.in) != (end < axis.in)) return false;
  }
  return true;
}

}  // namespace

RowTiles::RowTiles(const Correlation& problem, const Sizes& sizes)
    : window_(problem.window),
      x_strides_(pixel_strides(problem.x)),
      y_strides_(pixel_strides(problem.y)),
      sizes_(sizes) {
  const WindowAxis& width = window_[2];
  for (Index first = 0; first < tap_spacing(width); ++first) {
    for (Index tap = first; tap < width.kernel; tap += tap_spacing(width)) order_.push_back(tap);
  }

  for (Index first = 0; first < width.out; first += sizes.segment) {
    const Index last = first + sizes.segment;
    const bool is_whole = last <= width.out;
    if (first > 0 && is_whole && padded_alike(width, first - sizes.segment, last)) continue;
    segments_.push_back({first / sizes.segment, cut_segment(first, std::min(last, width.out))});
  }
}

std::vector<Dims> RowTiles::taps() const {
  std::vector<Dims> taps;
  for_each_index(extents(window_, &WindowAxis::kernel),
                 [&](const Dims& tap) { taps.push_back({tap[0], tap[1], order_[tap[2]]}); });
  return taps;
}

std::span<const TileStretch> RowTiles::segment(Index index) const {
  if (index * sizes_.segment >= window_[2].out) return {};
  return std::prev(std::ranges::upper_bound(segments_, index, {}, &Segments::first))->stretches;
}

TileRow* RowTiles::add_row(const Dims& at, TileRow* to) const {
  const auto& [depth, height, width] = window_;
  if (at[1] >= depth.out || at[2] >= height.out) return to;
  const auto [first_layer, last_layer] = taps_in_image(depth, at[1]);
  const auto [first_row, last_row] = taps_in_image(height, at[2]);
  *to = {.y = at[0] * y_strides_[0] + at[1] * y_strides_[1] + at[2] * y_strides_[2],
         .x = at[0] * x_strides_[0] + depth.input_at(at[1], 0) * x_strides_[1] +
              height.input_at(at[2], first_row) * x_strides_[2],
         .w = first_row * w_pitch(),
         .kernel_rows = first_layer < last_layer ? last_row - first_row : 0,
         .first_layer = first_layer,
         .last_layer = last_layer};
  return to + 1;
}

std::vector<TileStretch> RowTiles::cut_segment(Index first, Index last) const {
  std::vector<TileStretch> stretches;
  for (Index pixel = first; pixel < last;) {
    TileStretch& stretch = stretches.emplace_back(stretch_at(pixel, last));
    stretch.first_pixel -= first;
    const TileLimits& limits = stretch.whole_rows ? sizes_.whole_rows : sizes_.any;
    const Index pixels = stretch.pixels;
    for (pixel += pixels; pixel < last && limits.first_tile(last - pixel) == pixels &&
                          padded_alike(window_[2], pixel - pixels, pixel + pixels);
         pixel += pixels) {
      ++stretch.tiles;
    }
  }
  return stretches;
}

/// The first tile of those that the pixels `[first, last)` are cut into.
TileStretch RowTiles::stretch_at(Index first, Index last) const {
  const TileLimits& whole = sizes_.whole_rows;
  if (const Index pixels = whole.first_tile(last - first);
      whole.taps > 0 && pixels >= whole.fewest_pixels) {
    if (const auto slide = slide_at(first, pixels, 0, whole.taps, whole.stride)) {
      return {.first_pixel = first, .pixels = pixels, .slides = {*slide}, .whole_rows = true};
    }
  }
  TileStretch stretch{first, sizes_.any.first_tile(last - first)};
  const std::vector<Slide> slides = row_slides(first, stretch.pixels);
  stretch.layer_slides = sizes_.planes * std::ssize(slides);
  for (Index layer = 0; layer < window_[0].kernel; ++layer) {
    for (Index plane = 0; plane < sizes_.planes; ++plane) {
      for (Slide slide : slides) {
        slide.x += plane * sizes_.plane_stride + layer * window_[0].dilation * x_strides_[1];
        slide.w += plane * sizes_.plane_weights + layer * window_[1].kernel * w_pitch();
        stretch.slides.push_back(slide);
      }
    }
  }
  return stretch;
}

/// Cuts a kernel row into slides that are as even and as long as the padding allows.
std::vector<Slide> RowTiles::row_slides(Index first_pixel, Index pixels) const {
  const WindowAxis& width = window_[2];
  std::vector<Slide> slides;
  for (Index position = 0; position < width.kernel;) {
    const Index chain = ceil_div(width.kernel - order_[position], tap_spacing(width));
    std::optional<Slide> slide;
    for (Index taps = even_part(chain, sizes_.any.taps); !slide; --taps) {
      slide = slide_at(first_pixel, pixels, position, taps);
    }
    if (std::popcount(slide->padding) < pixels + slide->taps - 1) slides.push_back(*slide);
    position += slide->taps;
  }
  return slides;
}

/// Empty if it would have to skip a column that it cannot.
std::optional<Slide> RowTiles::slide_at(Index first_pixel, Index pixels, Index position, Index taps,
                                        Index stride) const {
  const WindowAxis& width = window_[2];
  const Index first = width.input_at(first_pixel, order_[position]);
  const Index columns = (pixels - 1) * stride + taps;
  unsigned padding = 0;
  for (Index column = 0; column < columns; ++column) {
    const Index input = first + column * (width.stride / stride);
    if (input >= 0 && input < width.in) continue;
    if (!skippable(column, columns, taps)) return {};
    padding |= 1U << column;
  }
  return Slide{width.input_at(0, order_[position]) * x_strides_[3], position * sizes_.line,
               static_cast<int>(taps), padding};
}

}  // namespace gradine
