#include "ops/indexing/reference.h"

#include <cmath>
#include <map>

#include "ops/common/reference.h"
#include "ops/indexing/addressing.h"

namespace gradine::reference {
namespace {

using indexing::Addressing;

/// The shape of x, which only the gradient of a gather does not take first.
const Shape& indexed_shape(const Arrays& arrays) {
  const bool is_output = arrays.signature.op->outputs[0].needs_shape;
  return (is_output ? arrays.outputs[0] : arrays.inputs[0]).shape;
}

/// For each element of what is picked, in row-major order, the position of its element in x.
std::vector<Index> picked_positions(const Arrays& arrays) {
  const Shape& x = indexed_shape(arrays);
  const Array& indices = arrays.inputs[1];
  const Addressing form(arrays.signature, x);
  const Dims strides = Spec(x).strides();
  const Index width = part_of(x, form.row_axis).product();
  std::vector<Index> positions;
  Index next = 0;
  for_each_index(form.tuples, [&](const Dims& place) {
    Dims index = Dims::filled(x.size(), 0);
    std::copy_n(place.begin(), form.shared_axes, index.begin());
    for (int axis = form.first_axis; axis < form.first_axis + form.length; ++axis, ++next) {
      const auto extent = static_cast<double>(x[axis]);
      if (indices[next] < -extent || indices[next] >= extent) {
        fail("indices{} is {}, expected {} to {}", unravel(next, indices.shape), indices[next],
             -extent, extent - 1);
      }
      index[axis] = static_cast<Index>(indices[next] < 0 ? indices[next] + extent : indices[next]);
    }
    for (Index i = 0; i < width; ++i) positions.push_back(dot(index, strides) + i);
  });
  return positions;
}

double after_update(ScatterReduction reduction, double old, double update) {
  switch (reduction) {
    case ScatterReduction::add: return old + update;
    case ScatterReduction::mul: return old * update;
    case ScatterReduction::max: return std::isnan(update) ? update : std::max(old, update);
    case ScatterReduction::min: return std::isnan(update) ? update : std::min(old, update);
    case ScatterReduction::none: break;
  }
  return update;
}

/// The derivative of an element's result in one of its terms, the first of which is its old value.
double slope_in(ScatterReduction reduction, const std::vector<double>& terms, std::size_t term) {
  if (reduction == ScatterReduction::add) return 1;
  if (reduction == ScatterReduction::none) return term + 1 == terms.size() ? 1 : 0;
  double result = reduction == ScatterReduction::mul ? 1 : terms[term];
  for (std::size_t i = 0; i < terms.size(); ++i) {
    if (i != term) result = after_update(reduction, result, terms[i]);
  }
  if (reduction == ScatterReduction::mul) return result;
  return (terms[term] == result ? 1.0 : 0.0) /
         static_cast<double>(std::ranges::count(terms, result));
}

}  // namespace

void gather_indexed(const Arrays& arrays) {
  for (Index i = 0; const Index position : picked_positions(arrays)) {
    arrays.outputs[0][i++] = arrays.inputs[0][position];
  }
}

void gather_indexed_backward(const Arrays& arrays) {
  for (Index i = 0; const Index position : picked_positions(arrays)) {
    arrays.outputs[0][position] += arrays.inputs[0][i++];
  }
}

void scatter_indexed(const Arrays& arrays) {
  const Array& y = arrays.outputs[0];
  const ScatterReduction reduction = Addressing(arrays.signature, y.shape).reduction;
  std::ranges::copy(arrays.inputs[0].values, y.values.begin());
  for (Index i = 0; const Index position : picked_positions(arrays)) {
    y[position] = after_update(reduction, y[position], arrays.inputs[2][i++]);
  }
  if (reduction == ScatterReduction::add || reduction == ScatterReduction::mul)
    wrap_integers(arrays);
}

void scatter_indexed_backward(const Arrays& arrays) {
  const Array& x = arrays.inputs[0];
  const Array& dy = arrays.inputs[3];
  const Array& dx = arrays.outputs[0];
  const Array& dupdates = arrays.outputs[1];
  const ScatterReduction reduction = Addressing(arrays.signature, x.shape).reduction;
  std::map<Index, std::vector<Index>> landing;
  for (Index i = 0; const Index position : picked_positions(arrays))
    landing[position].push_back(i++);
  if (dx) std::ranges::copy(dy.values, dx.values.begin());
  for (const auto& [position, updates] : landing) {
    std::vector<double> terms{x[position]};
    for (const Index i : updates) terms.push_back(arrays.inputs[2][i]);
    if (dx) dx[position] *= slope_in(reduction, terms, 0);
    for (std::size_t i = 0; dupdates && i < updates.size(); ++i) {
      dupdates[updates[i]] = dy[position] * slope_in(reduction, terms, i + 1);
    }
  }
}

void draw_tuples(const Arrays& arrays, Random& random) {
  const Shape& x = indexed_shape(arrays);
  const Addressing form(arrays.signature, x);
  for (Index i = 0; double& index : arrays.inputs[1].values) {
    const Index extent = x[form.first_axis + i++ % form.length];
    index = static_cast<double>(random.below(2 * extent) - extent);
  }
}

}  // namespace gradine::reference
