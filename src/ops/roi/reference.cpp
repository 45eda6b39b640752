// Coordinates come from bins.h and sampling.h, which define them for every back end. All that is
// done with them is done here, sample by sample.
#include "ops/roi/reference.h"

#include "ops/roi/bins.h"

namespace gradine::reference {
namespace {

using roi::Method;
using roi::Pooling;
using roi::PoolingAxis;

struct Tensors {
  explicit Tensors(const Arrays& all) : arrays(all) {}

  Array input(std::string_view name) const {
    return roi::at_port(arrays.signature.op->inputs, arrays.inputs, name);
  }
  Array output(std::string_view name) const {
    return roi::at_port(arrays.signature.op->outputs, arrays.outputs, name);
  }

  const Arrays& arrays;
  Array x = input("x");
  Array rois = input("rois");
  Array offsets = input("offsets");
};

/// A bin along one axis. A whole pixel is a sample that has all its weight on one side.
struct BinAxis {
  std::vector<Neighbours<double>> samples;
  Index divisor = 0;
  /// The derivative of the positions in the offset.
  double lever = 0;
};

template <class T>
BinAxis line_of(const Pooling& pooling, const PoolingAxis& axis, T low, T high, Index bin,
                T offset) {
  const roi::Side<T> side = roi::side_of(pooling, low, high);
  BinAxis line;
  line.lever = double{static_cast<T>(pooling.offset_scale)} * side.length;
  if (pooling.method == Method::average || pooling.method == Method::maximum) {
    const Range pixels = roi::pixels_of(pooling, axis, side, bin);
    for (Index pixel = pixels.begin; pixel < pixels.end; ++pixel) {
      line.samples.push_back({.low = pixel, .high = pixel, .low_weight = 1});
    }
    line.divisor = pixels.size();
    return line;
  }
  const bool corners = pooling.method == Method::corners;
  const roi::Samples<T> samples = roi::samples_of(pooling, axis, side, bin, offset);
  for (Index i = 0; i < samples.count; ++i) {
    const double position = samples[i];
    const auto sample =
        (corners ? floor_and_ceiling<double> : clamped_neighbours<double>)(position, axis.size);
    if (sample.counts) line.samples.push_back(sample);
  }
  line.divisor = corners ? std::ssize(line.samples) : samples.count;
  return line;
}

/// One element of y.
struct Bin {
  Dims index;
  /// Its plane of x, as a position in the row-major tensor.
  Index plane = 0;
  /// The indices of its offsets.
  Dims offset_across;
  Dims offset_down;
  BinAxis down;
  BinAxis across;

  double count() const { return static_cast<double>(down.divisor * across.divisor); }
};

template <class T>
Bin bin_at(const Tensors& tensors, const Pooling& pooling, const Dims& index) {
  const auto [r, c, i, j] = std::array{index[0], index[1], index[2], index[3]};
  const auto box = [&, row = r](Index column) {
    return static_cast<T>(tensors.rois.at({row, column}));
  };
  const PoolingAxis& down = pooling.down;
  const PoolingAxis& across = pooling.across;
  const Index channel = (c * down.groups + i * down.groups / down.bins) * across.groups +
                        j * across.groups / across.bins;
  const Index label = c / (pooling.channels / pooling.classes);

  Bin bin;
  bin.index = index;
  bin.plane = (static_cast<Index>(box(0)) * pooling.channels * pooling.groups() + channel) *
              pooling.pixels();
  bin.offset_across = {r, 2 * label, roi::part_of_bin(pooling, down, i),
                       roi::part_of_bin(pooling, across, j)};
  bin.offset_down = bin.offset_across;
  ++bin.offset_down[1];
  T tx = tensors.offsets ? static_cast<T>(tensors.offsets.at(bin.offset_across)) : 0;
  T ty = tensors.offsets ? static_cast<T>(tensors.offsets.at(bin.offset_down)) : 0;
  if (std::isnan(tx) || std::isnan(ty)) tx = ty = NAN;
  bin.down = line_of(pooling, down, box(2), box(4), i, ty);
  bin.across = line_of(pooling, across, box(1), box(3), j, tx);
  return bin;
}

template <class Visit>
void for_each_bin(const Tensors& tensors, const Pooling& pooling, const Visit& visit) {
  roi::check_boxes(tensors.rois.values.data(), pooling);
  const bool wide = tensors.arrays.signature.compute_type() == DType::f64;
  for_each_index(pooling.pooled_shape(), [&](const Dims& index) {
    visit((wide ? bin_at<double> : bin_at<float>)(tensors, pooling, index));
  });
}

/// Calls `visit(position, weight, slope across, slope down)` for the four pixels of each sample.
template <class Visit>
void for_each_term(const Bin& bin, const Pooling& pooling, const Visit& visit) {
  for (const Neighbours<double>& v : bin.down.samples) {
    for (const Neighbours<double>& u : bin.across.samples) {
      const auto row = [&](Index pixel, double weight, double slope) {
        const Index start = bin.plane + pixel * pooling.across.size;
        visit(start + u.low, weight * u.low_weight, weight * u.low_slope, slope * u.low_weight);
        visit(start + u.high, weight * u.high_weight, weight * u.high_slope, slope * u.high_weight);
      };
      row(v.low, v.low_weight, v.low_slope);
      row(v.high, v.high_weight, v.high_slope);
    }
  }
}

/// The position in its plane of the bin's maximum, or -1.
Index argmax_of(const Bin& bin, const Pooling& pooling, const Array& x) {
  Index best = -1;
  for (const Neighbours<double>& row : bin.down.samples) {
    for (const Neighbours<double>& column : bin.across.samples) {
      const Index position = row.low * pooling.across.size + column.low;
      const double value = x[bin.plane + position];
      if (best < 0 || value > x[bin.plane + best] || std::isnan(value)) best = position;
    }
  }
  return best;
}

}  // namespace

void roi_forward(const Arrays& arrays, const Pooling& pooling) {
  const Tensors tensors(arrays);
  const Array y = tensors.output("y");
  const Array count = tensors.output("count");
  const Array argmax = tensors.output("argmax");
  for_each_bin(tensors, pooling, [&](const Bin& bin) {
    if (pooling.method == Method::maximum) {
      const Index best = argmax_of(bin, pooling, tensors.x);
      if (best >= 0) y.at(bin.index) = tensors.x[bin.plane + best];
      if (argmax) argmax.at(bin.index) = static_cast<double>(best);
      return;
    }
    double sum = 0;
    for_each_term(bin, pooling, [&](Index position, double weight, double, double) {
      sum += weight * tensors.x[position];
    });
    y.at(bin.index) = sum / std::max(bin.count(), 1.0);
    if (count) count.at(bin.index) = bin.count();
  });
}

void roi_backward(const Arrays& arrays, const Pooling& pooling) {
  const Tensors tensors(arrays);
  const Array dy = tensors.input("dy");
  const Array count = tensors.input("count");
  const Array argmax = tensors.input("argmax");
  const Array dx = tensors.output("dx");
  const Array doffsets = tensors.output("doffsets");
  for_each_bin(tensors, pooling, [&](const Bin& bin) {
    if (argmax) {
      const auto best = static_cast<Index>(std::min(argmax.at(bin.index), 0x1p62));
      roi::check_argmax(best, bin.index[0], pooling);
      if (best >= 0) dx[bin.plane + best] += dy.at(bin.index);
      return;
    }
    const double divisor = count ? count.at(bin.index) : bin.count();
    if (divisor <= 0) return;
    const double share = dy.at(bin.index) / divisor;
    for_each_term(bin, pooling, [&](Index position, double weight, double across, double down) {
      if (dx) dx[position] += share * weight;
      if (!doffsets) return;
      doffsets.at(bin.offset_across) += share * bin.across.lever * across * tensors.x[position];
      doffsets.at(bin.offset_down) += share * bin.down.lever * down * tensors.x[position];
    });
  });
}

}  // namespace gradine::reference
