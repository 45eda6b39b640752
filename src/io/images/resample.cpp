#include <algorithm>
#include <array>
#include <cmath>

#include "io/images/picture.h"

namespace gradine::io {
namespace {

/// The pixels along one axis that make one pixel of the result. Beyond the picture there are none.
struct Taps {
  std::int64_t first = 0;
  std::vector<float> weights;
};

/// A triangle around each result's centre, as wide as two pixels of the coarser of the two grids.
std::vector<Taps> taps_along(AxisRange range, bool flip, double pixels, std::int64_t results) {
  if (flip) range = {1 - range.begin, 1 - range.end};
  const double step = (range.end - range.begin) * pixels / results;
  const double reach = std::max(std::abs(step), 1.0);
  std::vector<Taps> all(results);
  for (std::int64_t i = 0; i < results; ++i) {
    const double centre = range.begin * pixels + (i + 0.5) * step - 0.5;
    if (centre < -0.5 || centre > pixels - 0.5) continue;
    const auto first = std::max<std::int64_t>(std::ceil(centre - reach), 0);
    const auto last = std::min<std::int64_t>(std::floor(centre + reach), std::ceil(pixels) - 1);
    const auto weight = [&](std::int64_t at) { return 1 - std::abs(at - centre) / reach; };
    double total = 0;
    for (std::int64_t at = first; at <= last; ++at) total += weight(at);
    all[i].first = first;
    all[i].weights.reserve(last - first + 1);
    for (std::int64_t at = first; at <= last; ++at) all[i].weights.push_back(weight(at) / total);
  }
  return all;
}

template <class Level>
void blend_rows(const std::vector<Level>& pixels, const Taps& taps, std::span<float> blend) {
  std::ranges::fill(blend, 0);
  const Level* row = &pixels[taps.first * blend.size()];
  for (const float weight : taps.weights) {
#pragma omp simd
    for (std::size_t i = 0; i < blend.size(); ++i) blend[i] += weight * row[i];
    row += blend.size();
  }
}

using Colour = std::array<float, 3>;

/// The luma of ITU-R BT.601, which is also JPEG's.
float luma(const Colour& c) { return 0.299F * c[0] + 0.587F * c[1] + 0.114F * c[2]; }

Colour tinted(Colour colour, const Tint& tint, std::int64_t channels) {
  const float grey = channels == 1 ? colour[0] : luma(colour);
  for (float& level : colour) {
    const float saturated = grey + tint.saturation * (level - grey);
    level = std::clamp(tint.brightness * (128 + tint.contrast * (saturated - 128)), 0.0F, 255.0F);
  }
  return colour;
}

/// With `wanted` channels, from a row that has `channels`.
Colour blend_columns(const float* row, int channels, const Taps& taps, std::int64_t wanted) {
  Colour sum{};
  row += taps.first * channels;
  for (const float weight : taps.weights) {
    for (int channel = 0; channel < channels; ++channel) sum[channel] += weight * *row++;
  }
  if (channels == wanted) return sum;
  const float grey = channels == 1 ? sum[0] : luma(sum);
  return {grey, grey, grey};
}

}  // namespace

void resample(const Picture& picture, Window window, const Tint& tint,
              const Preprocessing& preprocessing, std::span<float> example) {
  const std::int64_t channels = preprocessing.shape[0];
  std::int64_t height = preprocessing.shape[1];
  std::int64_t width = preprocessing.shape[2];
  std::int64_t row_step = width;
  std::int64_t column_step = 1;
  // From here on, rows and columns are the stored ones.
  if (picture.orientation.transpose) {
    std::swap(window.x, window.y);
    std::swap(width, height);
    std::swap(row_step, column_step);
  }
  const auto rows = taps_along(window.y, picture.orientation.flip_y, picture.exact_height, height);
  const auto columns = taps_along(window.x, picture.orientation.flip_x, picture.exact_width, width);

  Colour factor{};
  Colour shift{};
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    const double deviation = preprocessing.deviation[channel % preprocessing.deviation.size()];
    factor[channel] = 1 / (255 * deviation);
    shift[channel] = -preprocessing.mean[channel % preprocessing.mean.size()] / deviation;
  }
  const bool is_tinted = tint != Tint();
  std::vector<float> row(picture.width * picture.channels);
  for (std::int64_t y = 0; y < height; ++y) {
    picture.deep ? blend_rows(picture.levels, rows[y], row)
                 : blend_rows(picture.bytes, rows[y], row);
    for (std::int64_t x = 0; x < width; ++x) {
      Colour colour = blend_columns(row.data(), picture.channels, columns[x], channels);
      if (is_tinted) colour = tinted(colour, tint, channels);
      const bool is_inside = !rows[y].weights.empty() && !columns[x].weights.empty();
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        example[channel * height * width + y * row_step + x * column_step] =
            is_inside ? colour[channel] * factor[channel] + shift[channel] : 0;
      }
    }
  }
}

}  // namespace gradine::io
