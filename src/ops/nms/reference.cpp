#include "ops/nms/reference.h"

#include <gradine/ops/nms.h>

#include <cmath>
#include <numeric>
#include <tuple>

namespace gradine::reference {
namespace {

/// In the type of the coordinates, so that every back end agrees on which side of the threshold
/// it falls.
template <class T>
double intersection_over_union(const Array& boxes, Index a, Index b) {
  const auto at = [&](Index row, Index column) { return static_cast<T>(boxes.at({row, column})); };
  const auto area = [&](Index row) {
    return (at(row, 2) - at(row, 0)) * (at(row, 3) - at(row, 1));
  };
  const auto common = [&](Index axis) {
    const T end = std::min(at(a, axis + 2), at(b, axis + 2));
    return std::max<T>(end - std::max(at(a, axis), at(b, axis)), 0);
  };
  const T shared = common(0) * common(1);
  return shared / (area(a) + area(b) - shared);
}

}  // namespace

void nms(const Arrays& arrays) {
  const Array& boxes = arrays.inputs[0];
  const Array& scores = arrays.inputs[1];
  const auto overlap = arrays.signature.compute_type() == DType::f64
                           ? intersection_over_union<double>
                           : intersection_over_union<float>;
  const auto suppresses = [&](Index a, Index b) {
    if (arrays.inputs.size() > 2 && arrays.inputs[2][a] != arrays.inputs[2][b]) return false;
    return overlap(boxes, a, b) > arrays.options<NmsOptions>().iou_threshold;
  };

  std::vector<Index> order(scores.count());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index row) {
    const bool is_number = !std::isnan(scores[row]);
    return std::tuple(is_number, is_number ? -scores[row] : 0, row);
  });
  std::vector<Index> kept;
  for (const Index row : order) {
    if (std::ranges::none_of(kept, [&](Index k) { return suppresses(k, row); }))
      kept.push_back(row);
  }
  std::ranges::fill(arrays.outputs[0].values, -1);
  std::ranges::copy(kept, arrays.outputs[0].values.begin());
  arrays.outputs[1][0] = static_cast<double>(kept.size());
}

}  // namespace gradine::reference
