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

/// The greatest elements for a `sign` of 1, and the least for −1.
void extremes_into(const Array& x, const Array& y, double sign) {
  std::ranges::fill(y.values, -sign * std::numeric_limits<double>::infinity());
  for_each_index(x.shape, [&](const Dims& index) {
    double& best = y.broadcast_at(index);
    if (sign * x.at(index) > sign * best || std::isnan(x.at(index))) best = x.at(index);
  });
}

void divide_by_terms(const Arrays& arrays, const Shape& x) {
  const double terms = ReducedAxes(arrays.signature, x).terms;
  for (double& value : arrays.outputs[0].values) value /= terms;
}

void share_among_extremes(const Arrays& arrays, double sign) {
  const Array& x = arrays.inputs[0];
  const Array dy = aligned(arrays, arrays.inputs[1], x);
  std::vector<double> maxima(dy.count());
  std::vector<double> counts(dy.count());
  const Array y{dy.shape, maxima};
  const Array ties{dy.shape, counts};
  extremes_into(x, y, sign);
  const auto tie = [&](const Dims& index) { return x.at(index) == y.broadcast_at(index) ? 1 : 0; };
  for_each_index(x.shape, [&](const Dims& index) { ties.broadcast_at(index) += tie(index); });
  for_each_index(x.shape, [&](const Dims& index) {
    arrays.outputs[0].at(index) = tie(index) * dy.broadcast_at(index) / ties.broadcast_at(index);
  });
}

/// A result is `sought` if one of its elements is, and otherwise the opposite.
void find_truth(const Arrays& arrays, bool sought) {
  const Array& x = arrays.inputs[0];
  const Array y = aligned(arrays, arrays.outputs[0], x);
  std::ranges::fill(y.values, !sought);
  for_each_index(x.shape, [&](const Dims& index) {
    if ((x.at(index) != 0) == sought) y.broadcast_at(index) = sought;
  });
}

void running_sum(const Arrays& arrays, bool reverse) {
  const auto& options = arrays.options<CumsumOptions>();
  const Array& x = arrays.inputs[0];
  const int axis = resolve_axis(options.axis, x.shape.size());
  Shape lines = x.shape;
  lines[axis] = 1;
  for_each_index(lines, [&](Dims index) {
    double total = 0;
    for (Index i = 0; i < x.shape[axis]; ++i) {
      index[axis] = reverse ? x.shape[axis] - 1 - i : i;
      arrays.outputs[0].at(index) = options.exclusive ? total : total + x.at(index);
      total += x.at(index);
    }
  });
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
  extremes_into(arrays.inputs[0], aligned(arrays, arrays.outputs[0], arrays.inputs[0]), 1);
}

void max_backward(const Arrays& arrays) { share_among_extremes(arrays, 1); }

void min(const Arrays& arrays) {
  extremes_into(arrays.inputs[0], aligned(arrays, arrays.outputs[0], arrays.inputs[0]), -1);
}

void min_backward(const Arrays& arrays) { share_among_extremes(arrays, -1); }

void any(const Arrays& arrays) { find_truth(arrays, true); }
void all(const Arrays& arrays) { find_truth(arrays, false); }

void cumsum(const Arrays& arrays) { running_sum(arrays, arrays.options<CumsumOptions>().reverse); }

void cumsum_backward(const Arrays& arrays) {
  running_sum(arrays, !arrays.options<CumsumOptions>().reverse);
}

void sum_to(const Arrays& arrays) { sum_into(arrays.inputs[0], arrays.outputs[0]); }

}  // namespace gradine::reference
