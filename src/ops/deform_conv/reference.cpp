#include "ops/deform_conv/reference.h"

#include <cmath>

#include "ops/deform_conv/geometry.h"

namespace gradine::reference {
namespace {

using namespace deform_conv;

/// A pixel of one axis, its share of a sample, and the derivative of that share in the position.
struct Share {
  Index pixel;
  double weight;
  double slope;
};

/// The pixels of the image among the two around `position`. A NaN falls on the first pixel.
std::vector<Share> shares(double position, Index size) {
  if (std::isnan(position) && size > 0) return {{0, position, position}};
  std::vector<Share> inside;
  const double low = std::floor(position);
  const auto add = [&](double pixel, double weight, double slope) {
    if (pixel >= 0 && pixel < size) inside.push_back({static_cast<Index>(pixel), weight, slope});
  };
  add(low, 1 - (position - low), -1);
  add(low + 1, position - low, 1);
  return inside;
}

/// One tap of one output pixel in one channel.
struct Sample {
  Sample(const Arrays& arrays, const Geometry& geometry, const Dims& index)
      : n(index[0]), c(index[1]), i(index[2]), j(index[3]), oh(index[4]), ow(index[5]) {
    const Index offset_group = c / (geometry.channels / geometry.offset_groups);
    plane = offset_group * geometry.taps() + i * geometry.columns.kernel + j;
    const auto position = [&](Index start, Index axis) -> double {
      const double offset = arrays.inputs[kOffsets].at(offset_index(axis));
      if (arrays.signature.compute_type() == DType::f64) return start + offset;
      return static_cast<float>(start) + static_cast<float>(offset);
    };
    const double down = position(geometry.rows.input_at(oh, i), 0);
    const double across = position(geometry.columns.input_at(ow, j), 1);
    rows = shares(down, geometry.rows.in);
    columns = shares(across, geometry.columns.in);
    if (arrays.inputs[kMask]) mask = arrays.inputs[kMask].at(mask_index());

    if (geometry.in_pixels() > 0 && (std::isnan(down) || std::isnan(across))) {
      value = slope_down = slope_across = NAN;
    }
    for_each_corner([&](const Dims& pixel, const Share& row, const Share& column) {
      const double x = arrays.inputs[kX].at(pixel);
      value += row.weight * column.weight * x;
      slope_down += row.slope * column.weight * x;
      slope_across += row.weight * column.slope * x;
    });
  }

  Dims mask_index() const { return {n, plane, oh, ow}; }
  Dims offset_index(Index axis) const { return {n, 2 * plane + axis, oh, ow}; }

  template <class Visit>
  void for_each_corner(const Visit& visit) const {
    for (const Share& row : rows) {
      for (const Share& column : columns) visit({n, c, row.pixel, column.pixel}, row, column);
    }
  }

  /// Calls `visit(index in y, index in w)` for each filter that reads this sample.
  template <class Visit>
  void for_each_filter(const Geometry& geometry, const Visit& visit) const {
    const Index first = c / geometry.group_channels() * geometry.group_filters();
    for (Index o = first; o < first + geometry.group_filters(); ++o) {
      visit({n, o, oh, ow}, {o, c % geometry.group_channels(), i, j});
    }
  }

  Index n, c, i, j, oh, ow;
  Index plane;
  std::vector<Share> rows;
  std::vector<Share> columns;
  double mask = 1;
  /// Before the mask.
  double value = 0;
  double slope_down = 0;
  double slope_across = 0;
};

template <class Visit>
void for_each_sample(const Arrays& arrays, const Geometry& g, const Visit& visit) {
  for_each_index({g.images, g.channels, g.rows.kernel, g.columns.kernel, g.rows.out, g.columns.out},
                 [&](const Dims& index) { visit(Sample(arrays, g, index)); });
}

}  // namespace

void deform_conv2d(const Arrays& arrays) {
  const Geometry geometry(arrays.signature);
  const Array& y = arrays.outputs[0];
  if (const Array& bias = arrays.inputs[kBias]) {
    for_each_index(y.shape, [&](const Dims& index) { y.at(index) = bias[index[1]]; });
  }
  for_each_sample(arrays, geometry, [&](const Sample& sample) {
    sample.for_each_filter(geometry, [&](const Dims& in_y, const Dims& in_w) {
      y.at(in_y) += arrays.inputs[kW].at(in_w) * sample.mask * sample.value;
    });
  });
}

void deform_conv2d_backward(const Arrays& arrays) {
  const Geometry geometry(arrays.signature);
  const Array& dy = arrays.inputs[kDy];
  const auto add = [&](Gradients output, const Dims& index, double term) {
    if (arrays.outputs[output]) arrays.outputs[output].at(index) += term;
  };
  for_each_index(dy.shape, [&](const Dims& index) { add(kDbias, {index[1]}, dy.at(index)); });
  for_each_sample(arrays, geometry, [&](const Sample& sample) {
    double arriving = 0;
    sample.for_each_filter(geometry, [&](const Dims& in_y, const Dims& in_w) {
      arriving += dy.at(in_y) * arrays.inputs[kW].at(in_w);
      add(kDw, in_w, dy.at(in_y) * sample.mask * sample.value);
    });
    add(kDmask, sample.mask_index(), arriving * sample.value);
    add(kDoffsets, sample.offset_index(0), arriving * sample.mask * sample.slope_down);
    add(kDoffsets, sample.offset_index(1), arriving * sample.mask * sample.slope_across);
    sample.for_each_corner([&](const Dims& pixel, const Share& row, const Share& column) {
      add(kDx, pixel, arriving * sample.mask * row.weight * column.weight);
    });
  });
}

}  // namespace gradine::reference
