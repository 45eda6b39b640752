#include "ops/reduce/reference.h"

#include <cmath>
#include <limits>

#include "ops/reduce/axes.h"

namespace gradine::reference {
namespace {

/// `y` at the rank of `x`, so that it broadcasts to it.
Array aligned(const Arrays& arrays, const Array& y, const Array& x) {
  return y.reshaped(ReducedAxes(arrays.signature, x.shape).kept);
}

void sum_into(const Array& x, const Array& y) {
  for_each_index(x.shape, [&](const Dims& index) { y.broadcast_at(index) += x.at(index); });
}

void max_into(const Array& x, const Array& y) {
  std::ranges::fill(y.values, -std::numeric_limits<double>::infinity());
  for_each_index(x.shape, [&](const Dims& index) {
    double& best = y.broadcast_at(index);
    if (x.at(index) > best || std::isnan(x.at(index))) best = x.at(index);
  });
}

void divide_by_terms(const Arrays& arrays, const Shape& x) {
  const double terms = ReducedAxes(arrays.signature, x).terms;
  for (double& value : arrays.outputs[0].values) value /= terms;
}

}  // namespace

void sum(const Arrays& arrays) {
  sum_into(arrays.inputs[0], aligned(arrays, arrays.outputs[0], arrays.inputs[0]));
}

void sum_backward(const Arrays& arrays) {
  const Array& dx = arrays.outputs[0];
  const Array dy = aligned(arrays, arrays.inputs[0], dx);
  for_each_index(dx.shape, [&](const Dims& index) { dx.at(index) = dy.broadcast_at(index); });
}

void mean(const Arrays& arrays) {
  sum(arrays);
  divide_by_terms(arrays, arrays.inputs[0].shape);
}

void mean_backward(const Arrays& arrays) {
  sum_backward(arrays);
  divide_by_terms(arrays, arrays.outputs[0].shape);
}

void max(const Arrays& arrays) {
  max_into(arrays.inputs[0], aligned(arrays, arrays.outputs[0], arrays.inputs[0]));
}

void max_backward(const Arrays& arrays) {
  const Array& x = arrays.inputs[0];
  const Array dy = aligned(arrays, arrays.inputs[1], x);
  std::vector<double> maxima(dy.count());
  std::vector<double> counts(dy.count());
  const Array y{dy.shape, maxima};
  const Array ties{dy.shape, counts};
  max_into(x, y);
  const auto tie = [&](const Dims& index) { return x.at(index) == y.broadcast_at(index) ? 1 : 0; };
  for_each_index(x.shape, [&](const Dims& index) { ties.broadcast_at(index) += tie(index); });
  for_each_index(x.shape, [&](const Dims& index) {
    arrays.outputs[0].at(index) = tie(index) * dy.broadcast_at(index) / ties.broadcast_at(index);
  });
}

void sum_to(const Arrays& arrays) { sum_into(arrays.inputs[0], arrays.outputs[0]); }

}  // namespace gradine::reference
