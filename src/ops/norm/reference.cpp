#include "ops/norm/reference.h"

#include <gradine/ops/norm.h>

#include <cmath>

#include "ops/norm/ports.h"

namespace gradine::norm::reference {
namespace {

/// Which statistics and which parameters belong to the element at a row-major position.
struct Sharing {
  Index statistics;
  std::function<Index(Index)> statistic;
  std::function<Index(Index)> parameter;
};

Sharing by_channel(const Arrays& a) {
  const Shape& shape = a.inputs[0].shape;
  const auto channel = [channels = shape[1], positions = part_of(shape, 2).product()](Index i) {
    return i / positions % channels;
  };
  return {shape[1], channel, channel};
}

Sharing by_group(const Arrays& a) {
  const Shape& shape = a.inputs[0].shape;
  const Index groups = a.options<GroupNormOptions>().groups;
  const Index size = part_of(shape, 1).product() / groups;
  return {shape[0] * groups, [size](Index i) { return i / size; }, by_channel(a).parameter};
}

Sharing by_row(const Arrays& a) {
  const Shape& shape = a.inputs[0].shape;
  const int axis = resolve_axis(a.options<LayerNormOptions>().axis, shape.size());
  const Index size = part_of(shape, axis).product();
  return {part_of(shape, 0, axis).product(), [size](Index i) { return i / size; },
          [size](Index i) { return i % size; }};
}

/// The mean of `term(i)` over the elements that share each statistic, or 0 if there are none.
template <class Term>
std::vector<double> means_of(const Array& x, const Sharing& sharing, const Term& term) {
  std::vector<double> means(sharing.statistics);
  if (x.count() == 0) return means;
  for (Index i = 0; i < x.count(); ++i) means[sharing.statistic(i)] += term(i);
  const Index count = x.count() / sharing.statistics;
  for (double& mean : means) mean /= count;
  return means;
}

struct Statistics {
  std::vector<double> mean;
  std::vector<double> variance;
};

Statistics measure(const Array& x, const Sharing& sharing) {
  const std::vector<double> mean = means_of(x, sharing, [&](Index i) { return x[i]; });
  return {mean, means_of(x, sharing,
                         [&](Index i) { return std::pow(x[i] - mean[sharing.statistic(i)], 2); })};
}

double value_or(const Array& array, Index position, double otherwise) {
  return array ? array[position] : otherwise;
}

void normalize(const Arrays& a, const Sharing& sharing, const Statistics& statistics,
               double epsilon) {
  using namespace forward;
  const auto inverse = [&](Index s) { return 1 / std::sqrt(statistics.variance[s] + epsilon); };
  for (Index s = 0; s < sharing.statistics; ++s) {
    if (a.outputs[kMean]) a.outputs[kMean][s] = statistics.mean[s];
    if (a.outputs[kInverseDeviation]) a.outputs[kInverseDeviation][s] = inverse(s);
  }
  for (Index i = 0; i < a.outputs[kY].count(); ++i) {
    const Index s = sharing.statistic(i);
    const Index p = sharing.parameter(i);
    const double unit = (a.inputs[kX][i] - statistics.mean[s]) * inverse(s);
    a.outputs[kY][i] = unit * value_or(a.inputs[kScale], p, 1) + value_or(a.inputs[kBias], p, 0);
  }
}

/// `measured` says that the statistics came from x, so that gradients flow through them.
void differentiate(const Arrays& a, const Sharing& sharing, bool measured) {
  using namespace backward;
  const Array& x = a.inputs[kX];
  const Array& dy = a.inputs[kDy];
  const auto inverse = [&](Index i) { return a.inputs[kInverseDeviation][sharing.statistic(i)]; };
  const auto unit = [&](Index i) {
    return (x[i] - a.inputs[kMean][sharing.statistic(i)]) * inverse(i);
  };
  const auto dunit = [&](Index i) {
    return dy[i] * value_or(a.inputs[kScale], sharing.parameter(i), 1);
  };
  const auto shift = means_of(x, sharing, dunit);
  const auto stretch = means_of(x, sharing, [&](Index i) { return dunit(i) * unit(i); });
  for (Index i = 0; i < x.count(); ++i) {
    const Index s = sharing.statistic(i);
    const double through_statistics = measured ? shift[s] + unit(i) * stretch[s] : 0;
    if (a.outputs[kDx]) a.outputs[kDx][i] = (dunit(i) - through_statistics) * inverse(i);
    if (a.outputs[kDscale]) a.outputs[kDscale][sharing.parameter(i)] += dy[i] * unit(i);
    if (a.outputs[kDbias]) a.outputs[kDbias][sharing.parameter(i)] += dy[i];
  }
}

/// Calls `visit(i, window, d)` for each element, with the positions of its window of channels and
/// d = k + alpha / size · Σ x² over them.
template <class Visit>
void for_each_response(const Arrays& a, const Visit& visit) {
  const auto& [size, alpha, beta, k] = a.options<LocalResponseNormOptions>();
  const Array& x = a.inputs[0];
  const Index step = part_of(x.shape, 2).product();
  for (Index i = 0; i < x.count(); ++i) {
    const Index channel = i / step % x.shape[1];
    const Index last = std::min(channel + (size - 1) / 2, x.shape[1] - 1);
    std::vector<Index> window;
    double squares = 0;
    for (Index c = std::max<Index>(channel - size / 2, 0); c <= last; ++c) {
      squares += std::pow(x[window.emplace_back(i + (c - channel) * step)], 2);
    }
    visit(i, window, k + alpha / size * squares);
  }
}

}  // namespace

void batch(const Arrays& arrays) {
  using namespace forward;
  const auto& options = arrays.options<BatchNormOptions>();
  const Array& x = arrays.inputs[kX];
  const std::span<double> mean = arrays.inputs[kRunningMean].values;
  const std::span<double> variance = arrays.inputs[kRunningVariance].values;
  const Statistics used =
      options.training ? measure(x, by_channel(arrays))
                       : Statistics{{mean.begin(), mean.end()}, {variance.begin(), variance.end()}};
  normalize(arrays, by_channel(arrays), used, options.epsilon);

  const auto next = [&](double running, double batch) {
    return options.training ? (1 - options.momentum) * running + options.momentum * batch : running;
  };
  const double count = x.shape[0] * part_of(x.shape, 2).product();
  for (Index c = 0; c < arrays.outputs[kNextMean].count(); ++c) {
    arrays.outputs[kNextMean][c] = next(mean[c], used.mean[c]);
  }
  for (Index c = 0; c < arrays.outputs[kNextVariance].count(); ++c) {
    arrays.outputs[kNextVariance][c] = next(variance[c], used.variance[c] * count / (count - 1));
  }
}

void group(const Arrays& arrays) {
  normalize(arrays, by_group(arrays), measure(arrays.inputs[0], by_group(arrays)),
            arrays.options<GroupNormOptions>().epsilon);
}

void layer(const Arrays& arrays) {
  normalize(arrays, by_row(arrays), measure(arrays.inputs[0], by_row(arrays)),
            arrays.options<LayerNormOptions>().epsilon);
}

void batch_backward(const Arrays& arrays) {
  differentiate(arrays, by_channel(arrays), arrays.options<BatchNormOptions>().training);
}

void group_backward(const Arrays& arrays) { differentiate(arrays, by_group(arrays), true); }
void layer_backward(const Arrays& arrays) { differentiate(arrays, by_row(arrays), true); }

void rms(const Arrays& arrays) {
  const Array& x = arrays.inputs[0];
  const Sharing rows = by_row(arrays);
  std::vector<double> inverses = means_of(x, rows, [&](Index i) { return x[i] * x[i]; });
  for (double& value : inverses) {
    value = 1 / std::sqrt(value + arrays.options<LayerNormOptions>().epsilon);
  }
  if (arrays.outputs[1]) std::ranges::copy(inverses, arrays.outputs[1].values.begin());
  for (Index i = 0; i < x.count(); ++i) {
    arrays.outputs[0][i] =
        x[i] * inverses[rows.statistic(i)] * value_or(arrays.inputs[1], rows.parameter(i), 1);
  }
}

void rms_backward(const Arrays& arrays) {
  const Array& x = arrays.inputs[0];
  const Array& dy = arrays.inputs[1];
  const Array& dx = arrays.outputs[0];
  const Array& dscale = arrays.outputs[1];
  const Sharing rows = by_row(arrays);
  const auto inverse = [&](Index i) { return arrays.inputs[3][rows.statistic(i)]; };
  const auto unit = [&](Index i) { return x[i] * inverse(i); };
  const auto dunit = [&](Index i) {
    return dy[i] * value_or(arrays.inputs[2], rows.parameter(i), 1);
  };
  const auto stretch = means_of(x, rows, [&](Index i) { return dunit(i) * unit(i); });
  for (Index i = 0; i < x.count(); ++i) {
    if (dx) dx[i] = (dunit(i) - unit(i) * stretch[rows.statistic(i)]) * inverse(i);
    if (dscale) dscale[rows.parameter(i)] += dy[i] * unit(i);
  }
}

void local_response(const Arrays& arrays) {
  const double beta = arrays.options<LocalResponseNormOptions>().beta;
  for_each_response(arrays, [&](Index i, const std::vector<Index>&, double d) {
    arrays.outputs[0][i] = arrays.inputs[0][i] / std::pow(d, beta);
  });
}

void local_response_backward(const Arrays& arrays) {
  const auto& options = arrays.options<LocalResponseNormOptions>();
  const Array& x = arrays.inputs[0];
  const Array& dx = arrays.outputs[0];
  for_each_response(arrays, [&](Index i, const std::vector<Index>& window, double d) {
    const double dy = arrays.inputs[1][i];
    dx[i] += dy / std::pow(d, options.beta);
    const double dd = -options.beta * dy * x[i] / std::pow(d, options.beta + 1);
    for (const Index j : window) dx[j] += dd * options.alpha / options.size * 2 * x[j];
  });
}

}  // namespace gradine::norm::reference
