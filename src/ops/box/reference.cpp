#include "ops/box/reference.h"

#include <gradine/ops/box.h>

#include <cmath>

#include "ops/box/pairs.h"

namespace gradine::reference {
namespace {

/// A number, and its slopes along the eight coordinates of a pair of boxes.
struct Dual {
  double value = 0;
  std::array<double, 8> slopes{};
};

/// `value`, with the slopes of p·a + q·b.
Dual mixed(double value, double p, const Dual& a, double q, const Dual& b) {
  Dual result{value};
  for (std::size_t i = 0; i < a.slopes.size(); ++i) {
    result.slopes[i] = p * a.slopes[i] + q * b.slopes[i];
  }
  return result;
}

Dual operator+(const Dual& a, const Dual& b) { return mixed(a.value + b.value, 1, a, 1, b); }
Dual operator-(const Dual& a, const Dual& b) { return mixed(a.value - b.value, 1, a, -1, b); }
Dual operator*(const Dual& a, const Dual& b) {
  return mixed(a.value * b.value, b.value, a, a.value, b);
}
Dual operator/(const Dual& a, const Dual& b) {
  if (b.value == 0) return {};
  return mixed(a.value / b.value, 1 / b.value, a, -a.value / (b.value * b.value), b);
}

/// The lesser and the greater. Equal ones share their slopes.
std::array<Dual, 2> in_order(const Dual& a, const Dual& b) {
  if (a.value != b.value) return a.value < b.value ? std::array{a, b} : std::array{b, a};
  const Dual both = mixed(a.value, 0.5, a, 0.5, b);
  return {both, both};
}

using DualBox = std::array<Dual, 4>;

Dual area_of(const DualBox& box) {
  const auto length = [&](int axis) {
    const Dual difference = box[axis + 2] - box[axis];
    return difference.value < 0 ? Dual() : difference;
  };
  return length(0) * length(1);
}

Dual overlap_of(const DualBox& a, const DualBox& b, boxes::Measure measure, const Dual& epsilon) {
  DualBox inner;
  DualBox outer;
  for (int i = 0; i < 4; ++i) {
    const auto [lesser, greater] = in_order(a[i], b[i]);
    inner[i] = i < 2 ? greater : lesser;
    outer[i] = i < 2 ? lesser : greater;
  }
  const Dual either = area_of(a) + area_of(b) - area_of(inner);
  const Dual iou = area_of(inner) / (either + epsilon);
  if (measure == boxes::Measure::iou) return iou;
  const Dual generalized = iou - (area_of(outer) - either) / (area_of(outer) + epsilon);
  return measure == boxes::Measure::loss ? Dual{1} - generalized : generalized;
}

}  // namespace

void box_overlap(const Arrays& arrays, boxes::Measure measure) {
  const bool is_loss = measure == boxes::Measure::loss;
  const BoxLossOptions options =
      is_loss ? arrays.options<BoxLossOptions>() : BoxLossOptions{LossReduction::none, 0};
  const Shape pairs = boxes::pairs_shape(arrays.signature, measure);
  const double divisor = options.reduction == LossReduction::mean ? pairs.product() : 1;
  for_each_index(pairs, [&](const Dims& pair) {
    const auto index_of = [&](int side, int coordinate) {
      if (is_loss) return joined(pair, {coordinate});
      return joined(part_of(pair, 0, pair.size() - 2), {pair[pair.size() - 2 + side], coordinate});
    };
    std::array<DualBox, 2> both;
    for (int i = 0; i < 8; ++i) {
      both[i / 4][i % 4].value = arrays.inputs[i / 4].broadcast_at(index_of(i / 4, i % 4));
      both[i / 4][i % 4].slopes[i] = 1;
    }
    const Dual result = overlap_of(both[0], both[1], measure, {options.epsilon});
    if (arrays.inputs.size() == 2) {
      arrays.outputs[0].broadcast_at(pair) += result.value / divisor;
      return;
    }
    for (int i = 0; i < 8; ++i) {
      if (!arrays.outputs[i / 4]) continue;
      arrays.outputs[i / 4].broadcast_at(index_of(i / 4, i % 4)) +=
          result.slopes[i] * arrays.inputs[2].broadcast_at(pair) / divisor;
    }
  });
}

}  // namespace gradine::reference
