#include "ops/sorting/reference.h"

#include <cmath>
#include <numeric>

#include "ops/sorting/plans.h"

namespace gradine::reference {
namespace {

bool is_below(double a, double b) { return std::isnan(b) ? !std::isnan(a) : a < b; }

/// Calls `visit(index, values)` for each line along `axis`, with the index of its first element.
template <class Visit>
void for_each_line(const Array& x, Index axis, const Visit& visit) {
  Shape starts = x.shape;
  starts[axis] = 1;
  std::vector<double> values(x.shape[axis]);
  for_each_index(starts, [&](const Dims& start) {
    for (Dims index = start; index[axis] < x.shape[axis]; ++index[axis]) {
      values[index[axis]] = x.at(index);
    }
    visit(start, values);
  });
}

/// Of the greatest for a `sign` of 1, and of the least for −1.
void first_extreme(const Arrays& arrays, double sign) {
  const std::optional<Index> axis = arrays.options<ArgmaxOptions>().axis;
  const Array x = axis ? arrays.inputs[0] : arrays.inputs[0].reshaped({arrays.inputs[0].count()});
  Index next = 0;
  for_each_line(x, resolve_axis(axis.value_or(0), x.shape.size()),
                [&](const Dims&, const std::vector<double>& values) {
                  Index best = 0;
                  for (Index i = 1; i < std::ssize(values); ++i) {
                    if (is_below(sign * values[best], sign * values[i])) best = i;
                  }
                  arrays.outputs[0][next++] = static_cast<double>(best);
                });
}

}  // namespace

void argmax(const Arrays& arrays) { first_extreme(arrays, 1); }
void argmin(const Arrays& arrays) { first_extreme(arrays, -1); }

void rank(const Arrays& arrays) {
  const Array& x = arrays.inputs[0];
  const TopkOptions options = sorting::as_topk(arrays.signature, x.shape);
  for_each_line(x, options.axis, [&](Dims index, const std::vector<double>& values) {
    std::vector<Index> order(values.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](Index a, Index b) {
      return options.largest ? is_below(values[b], values[a]) : is_below(values[a], values[b]);
    });
    for (Index i = 0; i < options.k; ++i) {
      index[options.axis] = i;
      arrays.outputs.back().at(index) = static_cast<double>(order[i]);
      if (arrays.outputs.size() > 1) arrays.outputs[0].at(index) = values[order[i]];
    }
  });
}

void unsort(const Arrays& arrays) {
  const Array& dvalues = arrays.inputs[0];
  const Array& dx = arrays.outputs[0];
  const Index axis = sorting::as_topk(arrays.signature, dx.shape).axis;
  for_each_index(dvalues.shape, [&](const Dims& index) {
    const double given = arrays.inputs[1].at(index);
    const auto extent = static_cast<double>(dx.shape[axis]);
    require(given >= -extent && given < extent, "indices{} is {}, expected {} to {}", index, given,
            -extent, extent - 1);
    Dims source = index;
    source[axis] = static_cast<Index>(given < 0 ? given + extent : given);
    dx.at(source) += dvalues.at(index);
  });
}

void draw_ranks(const Arrays& arrays, Random& random) {
  const Shape& x = arrays.outputs[0].shape;
  const Index extent = x[sorting::as_topk(arrays.signature, x).axis];
  for (double& index : arrays.inputs[1].values) index = static_cast<double>(random.below(extent));
}

}  // namespace gradine::reference
