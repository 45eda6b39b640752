#include "ops/sampling/reference.h"

#include "ops/sampling/sampling.h"

namespace gradine::reference {
namespace {

using namespace sampling;

/// A pixel of one axis, its share of a point, and that share's derivative in the coordinate.
struct PixelShare {
  Index pixel;
  double weight;
  double slope;
};

/// The filter and its derivative, at a signed distance from the tap to the point.
std::pair<double, double> filter(GridMode mode, double distance) {
  const double d = std::abs(distance);
  const double sign = distance < 0 ? -1 : 1;
  const double a = kCubic;
  if (mode == GridMode::nearest) return {1, 0};
  if (mode == GridMode::bilinear) return {1 - d, -sign};
  if (d <= 1) {
    return {(a + 2) * d * d * d - (a + 3) * d * d + 1,
            sign * (3 * (a + 2) * d * d - 2 * (a + 3) * d)};
  }
  return {a * (d * d * d - 5 * d * d + 8 * d - 4), sign * a * (3 * d * d - 10 * d + 8)};
}

/// The pixels of the image that a coordinate reads, or nothing if it counts as NaN.
template <class T>
std::optional<std::vector<PixelShare>> shares_of(const PointRule& rule, double coordinate,
                                                 Index size) {
  const auto [position, lever] = rule.place(static_cast<T>(coordinate), static_cast<T>(size));
  if (std::isnan(position)) return {};
  const int before = rule.mode == GridMode::bicubic ? 1 : 0;
  const double first =
      rule.mode == GridMode::nearest ? std::nearbyint(position) : std::floor(position) - before;
  std::vector<PixelShare> shares;
  for (double tap = first; tap < first + rule.taps(); ++tap) {
    const auto [weight, slope] = filter(rule.mode, position - tap);
    const double pixel = rule.mode == GridMode::bicubic ? rule.padded<double>(tap, size) : tap;
    if (pixel < 0 || pixel >= size) continue;
    shares.push_back({static_cast<Index>(pixel), weight, slope * lever});
  }
  return shares;
}

std::vector<ImageLevel> levels_of(const Arrays& arrays, const Sampling& sizes) {
  if (!sizes.is_attention) return {sizes.only_level};
  const auto integers = [&](Inputs input) {
    std::vector<Index> values;
    for (const double value : arrays.inputs[input].values) {
      values.push_back(static_cast<Index>(std::min(value, 0x1p62)));
    }
    return values;
  };
  std::vector<ImageLevel> levels(sizes.levels);
  check_levels(sizes, integers(kShapes).data(), integers(kStarts).data(), levels.data());
  return levels;
}

/// One point in one channel.
struct PointSample {
  /// The places of its weight and of its output.
  Index point;
  Index output;
  double weight;
  /// Before the weight: its value, and the derivatives of that in its x and y.
  double value = 0;
  double slope_across = 0;
  double slope_down = 0;
  /// The places in the image that it reads, and their shares.
  std::vector<std::pair<Index, double>> terms{};
};

void for_each_sample(const Arrays& arrays, const std::function<void(const PointSample&)>& visit) {
  const Sampling s(arrays.signature);
  const std::vector<ImageLevel> levels = levels_of(arrays, s);
  const Array& coordinates = arrays.inputs[s.coordinates()];
  const auto shares =
      arrays.signature.compute_type() == DType::f64 ? shares_of<double> : shares_of<float>;
  Index point = 0;
  for_each_index({s.images, s.queries, s.heads, s.levels, s.level_points}, [&](const Dims& index) {
    const ImageLevel& level = levels[index[3]];
    const auto columns = shares(s.rule, coordinates[2 * point], level.width);
    const auto rows = shares(s.rule, coordinates[2 * point + 1], level.height);
    for (Index c = 0; c < s.channels; ++c) {
      const auto place = [&](Index position, Index positions) {
        if (!s.is_attention) return (index[0] * s.channels + c) * positions + position;
        return ((index[0] * positions + position) * s.heads + index[2]) * s.channels + c;
      };
      PointSample sample{point, place(index[1], s.queries),
                         s.is_attention ? arrays.inputs[kWeights][point] : 1};
      if (!rows || !columns) {
        sample.value = sample.slope_across = sample.slope_down = NAN;
        visit(sample);
        continue;
      }
      for (const PixelShare& row : *rows) {
        for (const PixelShare& column : *columns) {
          const Index at = place(level.start + row.pixel * level.width + column.pixel, s.pixels);
          const double x = arrays.inputs[kImage][at];
          sample.value += row.weight * column.weight * x;
          sample.slope_across += row.weight * column.slope * x;
          sample.slope_down += row.slope * column.weight * x;
          sample.terms.emplace_back(at, row.weight * column.weight);
        }
      }
      visit(sample);
    }
    ++point;
  });
}

}  // namespace

void sample_points(const Arrays& arrays) {
  for_each_sample(arrays, [&](const PointSample& sample) {
    arrays.outputs[0][sample.output] += sample.weight * sample.value;
  });
}

void sample_points_backward(const Arrays& arrays) {
  const Sampling sizes(arrays.signature);
  const std::vector<Array>& out = arrays.outputs;
  for_each_sample(arrays, [&](const PointSample& sample) {
    const double dy = arrays.inputs.back()[sample.output];
    for (const auto& [at, share] : sample.terms) {
      if (out[kDimage]) out[kDimage][at] += dy * sample.weight * share;
    }
    if (out[kDcoordinates] && sizes.rule.mode != GridMode::nearest) {
      out[kDcoordinates][2 * sample.point] += dy * sample.weight * sample.slope_across;
      out[kDcoordinates][2 * sample.point + 1] += dy * sample.weight * sample.slope_down;
    }
    if (sizes.is_attention && out[kDweights]) out[kDweights][sample.point] += dy * sample.value;
  });
}

}  // namespace gradine::reference
