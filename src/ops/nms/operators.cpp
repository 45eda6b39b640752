#include <gradine/ops/nms.h>

#include "core/device.h"
#include "core/random.h"
#include "ops/families.h"
#include "ops/nms/cpu/plan.h"
#include "ops/nms/reference.h"
#include "runtime/call.h"

namespace gradine {
namespace {

void infer_nms(Inference& call) {
  const Shape& boxes = call.inputs[0].shape();
  require(boxes.size() == 2 && boxes[1] == 4, "boxes has shape {}, expected [R, 4]", boxes);
  for (std::size_t i = 1; i < call.inputs.size(); ++i) call.expect_shape(i, {boxes[0]});
  require(!std::isnan(call.options<NmsOptions>().iou_threshold),
          "iou_threshold is NaN, expected a number");
  call.deduce(0, {boxes[0]}, DType::i64);
  call.deduce(1, {}, DType::i64);
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    require(call.outputs[i].dtype() != DType::u8, "{} is u8, expected i32 or i64",
            call.op->outputs[i].name);
  }
}

/// Turns noise into boxes that crowd each other about as much whatever their number.
void make_boxes(const Arrays& arrays, Random& random) {
  const Array& boxes = arrays.inputs[0];
  const double spread = std::sqrt(boxes.shape[0]);
  for_each_index({boxes.shape[0], 2}, [&](const Dims& start) {
    boxes.at(start) *= spread;
    boxes.at({start[0], start[1] + 2}) = boxes.at(start) + random.uniform(8, 16);
  });
}

Operator suppression(std::string_view name, Doc doc, std::vector<Port> inputs,
                     std::vector<std::string> examples) {
  return {.name = name,
          .doc = doc,
          .results = "Survivors",
          .inputs = std::move(inputs),
          .outputs = {{"keep", Port::Holds::integers}, {"count", Port::Holds::integers}},
          .options = {positional({"iou_threshold", &NmsOptions::iou_threshold})},
          .infer = infer_nms,
          .implementations = {{"waves", by_type(plan_nms<float>, plan_nms<double>)}},
          .reference = reference::nms,
          .make_valid = make_boxes,
          .examples = std::move(examples)};
}

/// The first `count` elements of `keep`, in the same memory. On a GPU, this waits for the stream.
Tensor trimmed(const std::vector<Tensor>& results, const Context& context) {
  const auto keep = std::make_shared<const Tensor>(results[0]);
  const Index count = *moved_to(Device::cpu, results[1], context).data<Index>();
  return Tensor::wrap(keep->mutable_data(), Spec({count}, DType::i64, {}, keep->device()), keep);
}

}  // namespace

std::vector<Operator> nms_operators() {
  const Port boxes{.name = "boxes", .constant = true};
  const Port scores{.name = "scores", .constant = true};
  const Port classes{.name = "classes", .holds = Port::Holds::integers, .data = "integers"};
  return {
      suppression("nms",
                  {"The indices of the boxes, [R, 4], that survive non-maximum suppression, and "
                   "their count.\n\n"
                   "`keep` lists them from the highest score down, and is filled up with -1."},
                  {boxes, scores},
                  {"boxes=37x4 scores=37", "boxes=600x4 scores=600 iou_threshold=0.3"}),
      suppression("batched_nms", {"`nms` in which a box suppresses only those of its own class."},
                  {boxes, scores, classes},
                  {"boxes=150x4 scores=150 classes=150:i64 iou_threshold=0.2"})};
}

Tensor ops::nms(const Tensor& boxes, const Tensor& scores, const NmsOptions& options,
                const Context& context) {
  return trimmed(call(families::nms, "nms", {boxes, scores}, {}, options, context), context);
}

Tensor ops::batched_nms(const Tensor& boxes, const Tensor& scores, const Tensor& classes,
                        const NmsOptions& options, const Context& context) {
  return trimmed(call(families::nms, "batched_nms", {boxes, scores, classes}, {}, options, context),
                 context);
}

}  // namespace gradine
