#include "ops/box/pairs.h"

#include <gradine/ops/box.h>

#include "core/geometry.h"
#include "runtime/broadcast.h"

namespace gradine::boxes {
namespace {

/// The shape at which one coordinate of the boxes of `side`, 0 for a or 1 for b, meets the other's.
Shape column_shape(const Shape& all, std::size_t side, Measure measure) {
  if (measure == Measure::loss) return part_of(all, 0, all.size() - 1);
  const Index count = all[all.size() - 2];
  return joined(part_of(all, 0, all.size() - 2), side == 0 ? Shape{count, 1} : Shape{1, count});
}

/// The four coordinates of boxes without blocks, in place.
std::array<Buffer, 4> columns_of(Planner& plan, const Buffer& all, const Shape& shape) {
  const int last = all.rank() - 1;
  std::array<Buffer, 4> columns;
  for (Index i = 0; Buffer & column : columns) {
    column = with_unit_axes(plan,
                            all.view(part_of(all.shape(), 0, last), part_of(all.strides(), 0, last),
                                     i++ * all.strides()[last]),
                            shape);
  }
  return columns;
}

class Pairs {
 public:
  Pairs(Planner& plan, Measure measure, const Maps& maps)
      : plan_(plan),
        measure_(measure),
        maps_(maps),
        terms_(pairs_shape(plan.signature(), measure), plan.signature().compute_type()),
        formula_{.generalized = measure != Measure::iou} {
    if (measure != Measure::loss) return;
    const auto& [reduction, epsilon] = plan.options<BoxLossOptions>();
    const double share = reduction == LossReduction::mean ? 1.0 / terms_.count() : 1;
    formula_ = {epsilon, share, -share, true};
  }

  void add_values() {
    const Buffer y = plan_.output(0);
    if (terms_.count() == 0) return plan_.fill(0, y);
    read_boxes();
    const Buffer values = y.shape() == terms_.shape() ? y : plan_.temporary(terms_);
    maps_.value(plan_, formula_, coordinates(0, 0), {values});
    if (y.shape() != terms_.shape()) plan_.call("sum_to", {values}, {y});
  }

  void add_gradients() {
    if (terms_.count() == 0) {
      for (const std::size_t side : {0, 1}) plan_.fill(0, plan_.output(side));
      return;
    }
    read_boxes();
    const std::vector terms{plan_.temporary(terms_), plan_.temporary(terms_)};
    for (const std::size_t side : {0, 1}) {
      if (!plan_.output(side)) continue;
      const auto gradients = columns(plan_.output(side, terms_.dtype(), planar(side)), side);
      for (const std::size_t axis : {0, 1}) {
        std::vector<Buffer> inputs = coordinates(side, axis);
        inputs.push_back(plan_.input(2));
        maps_.gradients(plan_, formula_, inputs, terms);
        plan_.call("sum_to", {terms[0]}, {gradients[axis]});
        plan_.call("sum_to", {terms[1]}, {gradients[axis + 2]});
      }
    }
  }

 private:
  /// All x1 and then all y1 and so on, which is how vectors can read them.
  Layout planar(std::size_t side) const {
    const int last = plan_.input(side).rank() - 1;
    return Layout::ordered(joined({last}, identity_order(last)));
  }

  std::array<Buffer, 4> columns(const Buffer& all, std::size_t side) const {
    return columns_of(plan_, all, column_shape(all.shape(), side, measure_));
  }

  void read_boxes() {
    for (const std::size_t side : {0, 1}) {
      boxes_[side] = columns(plan_.input(side, terms_.dtype(), planar(side)), side);
    }
  }

  /// In the order of `Maps`, starting with this side's ends along this axis.
  std::vector<Buffer> coordinates(std::size_t side, std::size_t axis) const {
    std::vector<Buffer> list;
    for (const std::size_t along : {axis, 1 - axis}) {
      for (const std::size_t box : {side, 1 - side}) {
        list.insert(list.end(), {boxes_[box][along], boxes_[box][along + 2]});
      }
    }
    return list;
  }

  Planner& plan_;
  Measure measure_;
  Maps maps_;
  /// An element for each pair.
  Spec terms_;
  Formula<double> formula_;
  std::array<std::array<Buffer, 4>, 2> boxes_;
};

}  // namespace

Shape pairs_shape(const Signature& call, Measure measure) {
  const bool is_loss = measure == Measure::loss;
  const Shape& a = call.inputs[0].shape();
  const Shape& b = call.inputs[1].shape();
  for (const auto& [name, shape] : {std::pair{"a", a}, {"b", b}}) {
    require(shape.size() >= (is_loss ? 1 : 2) && shape.back() == 4, "{} has shape {}, expected {}",
            name, shape, is_loss ? "[..., 4]" : "[..., boxes, 4]");
  }
  require(!is_loss || a == b, "b has shape {}, expected that of a, {}", b, a);
  const auto shape = common_shape(column_shape(a, 0, measure), column_shape(b, 1, measure));
  if (!shape) fail("a has shape {} and b has {}: the leading axes do not broadcast", a, b);
  return *shape;
}

PlanFunction planned_with(Measure measure, const Maps& f32, const Maps& f64) {
  return [=](Planner& plan) {
    Pairs pairs(plan, measure, plan.signature().compute_type() == DType::f64 ? f64 : f32);
    plan.signature().inputs.size() == 2 ? pairs.add_values() : pairs.add_gradients();
  };
}

}  // namespace gradine::boxes
