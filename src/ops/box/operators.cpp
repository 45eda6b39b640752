#include <gradine/ops/box.h>

#include "core/random.h"
#include "cpu/engines/map.h"
#include "ops/box/cpu/kernels.h"
#include "ops/box/pairs.h"
#include "ops/box/reference.h"
#include "ops/common/loss_reduction.h"
#include "ops/families.h"
#include "runtime/call.h"

namespace gradine {
namespace boxes {
namespace {

bool is_reduced(const Inference& call, Measure measure) {
  if (measure != Measure::loss) return false;
  const auto& [reduction, epsilon] = call.options<BoxLossOptions>();
  name_of(reduction);
  require_magnitude("epsilon", epsilon);
  return reduction != LossReduction::none;
}

/// Forward or backward.
void infer_overlap(Inference& call, Measure measure) {
  const Shape pairs = pairs_shape(call, measure);
  const Shape shape = is_reduced(call, measure) ? Shape() : pairs;
  if (call.inputs.size() == 2) {
    const DType a = call.inputs[0].dtype();
    const DType promoted = a == call.inputs[1].dtype() ? a : call.compute_type();
    return call.deduce(0, shape, shape.empty() ? call.compute_type() : call.stored(promoted));
  }
  call.expect_shape(2, shape);
  for (const std::size_t i : {0, 1}) call.deduce_like(i, call.inputs[i].shape(), call.inputs[i]);
}

template <class T, MapKernel<T>* BoxKernels<T>::* kKernel>
void add_cpu_map(Planner& plan, const Formula<double>& formula, const std::vector<Buffer>& inputs,
                 const std::vector<Buffer>& outputs) {
  add_map<T>(plan, BoxKernels<T>::get(plan.isa()).*kKernel, inputs, outputs,
             {formula.epsilon, formula.offset, formula.factor, formula.generalized ? 1.0 : 0.0});
}

template <class T>
constexpr Maps kCpuMaps{add_cpu_map<T, &BoxKernels<T>::value>,
                        add_cpu_map<T, &BoxKernels<T>::gradients>};

/// Makes boxes of the checker's numbers. Many of them meet, and a few are empty.
void draw_corners(const Arrays& arrays, Random& /*random*/) {
  for (const Array& all : std::span(arrays.inputs).first(2)) {
    for (Index i = 0; i < all.count(); ++i) {
      if (i % 4 >= 2) all[i] += all[i - 2] + 2;
    }
  }
}

/// Completes an operator that has its name, its doc and its examples.
Operator measuring(Measure measure, Operator op) {
  op.inputs = {{"a"}, {"b"}};
  op.outputs = {{"y"}};
  if (!op.backward_of.empty()) {
    op.results = "BoxGradients";
    op.inputs.push_back({.name = "dy", .takes_number = measure == Measure::loss});
    op.outputs = {gradient_port("da"), optional_port("db")};
  }
  if (measure == Measure::loss) {
    op.options = {{"reduction", &BoxLossOptions::reduction}, {"epsilon", &BoxLossOptions::epsilon}};
  }
  op.infer = [measure](Inference& call) { infer_overlap(call, measure); };
  op.implementations = {{"map", planned_with(measure, kCpuMaps<float>, kCpuMaps<double>)}};
  op.reference = [measure](const Arrays& arrays) { reference::box_overlap(arrays, measure); };
  op.make_valid = draw_corners;
  return op;
}

std::vector<GradientCall> gradient_by(std::string_view backward) {
  return {{backward, {"a", "b", "dy"}, {"da", "db"}}};
}

ops::BoxGradients gradients_of(const std::vector<Tensor>& results) {
  return {results[0], results[1]};
}

}  // namespace
}  // namespace boxes

std::vector<Operator> box_operators() {
  using namespace boxes;
  using enum Measure;
  const std::vector<std::string> forward{"a=5x4 b=19x4", "a=2x3x4:cab b=7x4"};
  const std::vector<std::string> backward{"a=2x5x4 b=19x4 dy=2x5x19 da=auto db=auto"};
  return {
      measuring(iou, {.name = "box_iou",
                      .doc = {"The intersection over union of each box of `a` with each of `b`.\n\n"
                              "[..., N, 4] and [..., M, 4] give [..., N, M]. A box is (x1, y1, x2, "
                              "y2), and an empty one gives 0."},
                      .gradient = gradient_by("box_iou_backward"),
                      .examples = forward}),
      measuring(iou, {.name = "box_iou_backward",
                      .backward_of = "box_iou",
                      .doc = {"The gradients of `box_iou`."},
                      .examples = backward}),
      measuring(generalized_iou,
                {.name = "generalized_box_iou",
                 .doc = {"`box_iou`, less the share of the smallest box around both that neither "
                         "covers."},
                 .gradient = gradient_by("generalized_box_iou_backward"),
                 .examples = forward}),
      measuring(generalized_iou, {.name = "generalized_box_iou_backward",
                                  .backward_of = "generalized_box_iou",
                                  .doc = {"The gradients of `generalized_box_iou`."},
                                  .examples = backward}),
      measuring(loss, {.name = "generalized_box_iou_loss",
                       .doc = {"1 - the generalised IoU of each box of `a`, [..., 4], with the one "
                               "in its place in `b`."},
                       .gradient = gradient_by("generalized_box_iou_loss_backward"),
                       .examples = {"a=19x4 b=19x4", "a=2x3x4 b=2x3x4:cab reduction=mean"}}),
      measuring(loss, {.name = "generalized_box_iou_loss_backward",
                       .backward_of = "generalized_box_iou_loss",
                       .doc = {"The gradients of `generalized_box_iou_loss`."},
                       .examples = {"a=19x4 b=19x4 dy=scalar da=auto db=auto reduction=mean"}})};
}

Tensor ops::box_iou(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call(families::box, "box_iou", {a, b}, {y}, {}, context)[0];
}

ops::BoxGradients ops::box_iou_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                        const Output& da, const Output& db,
                                        const Context& context) {
  return boxes::gradients_of(
      call(families::box, "box_iou_backward", {a, b, dy}, {da, db}, {}, context));
}

Tensor ops::generalized_box_iou(const Tensor& a, const Tensor& b, const Output& y,
                                const Context& context) {
  return call(families::box, "generalized_box_iou", {a, b}, {y}, {}, context)[0];
}

ops::BoxGradients ops::generalized_box_iou_backward(const Tensor& a, const Tensor& b,
                                                    const Tensor& dy, const Output& da,
                                                    const Output& db, const Context& context) {
  return boxes::gradients_of(
      call(families::box, "generalized_box_iou_backward", {a, b, dy}, {da, db}, {}, context));
}

Tensor ops::generalized_box_iou_loss(const Tensor& a, const Tensor& b, const Output& y,
                                     const BoxLossOptions& options, const Context& context) {
  return call(families::box, "generalized_box_iou_loss", {a, b}, {y}, options, context)[0];
}

ops::BoxGradients ops::generalized_box_iou_loss_backward(const Tensor& a, const Tensor& b,
                                                         const Tensor& dy, const Output& da,
                                                         const Output& db,
                                                         const BoxLossOptions& options,
                                                         const Context& context) {
  return boxes::gradients_of(call(families::box, "generalized_box_iou_loss_backward", {a, b, dy},
                                  {da, db}, options, context));
}

}  // namespace gradine
