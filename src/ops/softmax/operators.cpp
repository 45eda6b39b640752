#include <gradine/ops/softmax.h>

#include "core/random.h"
#include "ops/common/loss_reduction.h"
#include "ops/families.h"
#include "ops/softmax/cpu/plan.h"
#include "ops/softmax/reference.h"
#include "runtime/call.h"

namespace gradine {
namespace softmaxes {
namespace {

/// Serves the backward operators too.
void infer_softmax(Inference& call) {
  const Spec& first = call.inputs[0];
  call.expect_rank(0, 1, kMaxRank);
  resolve_axis(call.options<SoftmaxOptions>().axis, first.rank());
  if (call.inputs.size() > 1) call.expect_shape(1, first.shape());
  call.deduce_like(0, first.shape(), first);
}

/// Checks the logits, the labels, the weight and the options, and returns the shape of the loss.
Shape loss_shape(const Inference& call) {
  const auto& options = call.options<CrossEntropyOptions>();
  require(options.label_smoothing >= 0 && options.label_smoothing <= 1,
          "label_smoothing is {}, expected 0 to 1", options.label_smoothing);
  name_of(options.reduction);
  call.expect_rank(0, 2, kMaxRank);
  const Shape& logits = call.inputs[0].shape();
  require(logits[1] > 0, "logits has shape {}, expected one class or more", logits);
  const Shape samples = joined({logits[0]}, part_of(logits, 2));
  call.expect_shape(1, samples);
  call.expect_shape(call.inputs.size() - 1, {logits[1]});
  return options.reduction == LossReduction::none ? samples : Shape();
}

void infer_cross_entropy(Inference& call) {
  const Shape shape = loss_shape(call);
  call.deduce(0, shape, shape.empty() ? call.compute_type() : call.stored(call.inputs[0].dtype()));
}

void infer_cross_entropy_backward(Inference& call) {
  call.expect_shape(2, loss_shape(call));
  call.deduce_like(0, call.inputs[0].shape(), call.inputs[0]);
}

/// Every fifth label is ignored. Where the labels' type cannot hold that, it saturates to class 0.
void draw_labels(const Arrays& arrays, Random& random) {
  const Array& labels = arrays.inputs[1];
  for (Index i = 0; i < labels.count(); ++i) {
    labels[i] = i % 5 == 4 ? arrays.options<CrossEntropyOptions>().ignore_index
                           : random.below(arrays.inputs[0].shape[1]);
  }
}

}  // namespace
}  // namespace softmaxes

std::vector<Operator> softmax_operators() {
  using namespace softmaxes;
  using F32 = Cpu<float>;
  using F64 = Cpu<double>;
  const std::vector<Option> axis{positional({"axis", &SoftmaxOptions::axis})};
  const std::vector<Option> loss{{"label_smoothing", &CrossEntropyOptions::label_smoothing},
                                 {"ignore_index", &CrossEntropyOptions::ignore_index},
                                 {"reduction", &CrossEntropyOptions::reduction}};
  const Port labels{.name = "labels", .holds = Port::Holds::integers, .data = "integers"};
  const Port weight{.name = "weight", .optional = true, .constant = true, .data = "uniform:0.1,2"};
  const std::vector<std::string> forward{"x=7x37", "x=19x5", "x=2x5x3x7 axis=1"};
  const std::vector<std::string> backward{"y=7x37 dy=7x37", "y=2x5x3x7 dy=2x5x3x7:nhwc axis=1"};
  return {
      {.name = "softmax",
       .doc = {"eˣ over its sum along `axis`, without overflow."},
       .inputs = {{"x"}},
       .outputs = {{"y"}},
       .options = axis,
       .infer = infer_softmax,
       .implementations = {{"lines", by_type(F32::softmax, F64::softmax)}},
       .reference = reference::softmax,
       .gradient = {{"softmax_backward", {"y", "dy"}, {"dx"}}},
       .traits = {.role = FusionRole::softmax},
       .examples = forward},
      {.name = "softmax_backward",
       .backward_of = "softmax",
       .doc = {"The gradient of `softmax`, from its result."},
       .inputs = {{.name = "y", .data = "uniform:0,1"}, {"dy"}},
       .outputs = {{"dx"}},
       .options = axis,
       .infer = infer_softmax,
       .implementations = {{"lines", by_type(F32::softmax_backward, F64::softmax_backward)}},
       .reference = reference::softmax_backward,
       .examples = backward},
      {.name = "log_softmax",
       .doc = {"The logarithm of `softmax`."},
       .inputs = {{"x"}},
       .outputs = {{"y"}},
       .options = axis,
       .infer = infer_softmax,
       .implementations = {{"lines", by_type(F32::log_softmax, F64::log_softmax)}},
       .reference = reference::log_softmax,
       .gradient = {{"log_softmax_backward", {"y", "dy"}, {"dx"}}},
       .examples = forward},
      {.name = "log_softmax_backward",
       .backward_of = "log_softmax",
       .doc = {"The gradient of `log_softmax`, from its result."},
       .inputs = {{.name = "y", .data = "uniform:-5,0"}, {"dy"}},
       .outputs = {{"dx"}},
       .options = axis,
       .infer = infer_softmax,
       .implementations = {{"lines",
                            by_type(F32::log_softmax_backward, F64::log_softmax_backward)}},
       .reference = reference::log_softmax_backward,
       .examples = backward},
      {.name = "cross_entropy",
       .doc =
           {"The loss of `logits`, [N, C, spatial...], for integer `labels`, [N, spatial...].\n\n"
            "A sample labelled `ignore_index` has no loss, and does not count in the mean. "
            "With a `weight` for each class, the mean divides by the sum of the labels' weights.",
            "The loss of `logits`, [N, C, spatial...], for integer `labels`, [N, spatial...].\n\n"
            "A label that is neither a class nor `ignore_index` is a ValueError when the loss is "
            "read. With a `weight` for each class, which gets no gradient, the mean divides by "
            "the sum of the labels' weights."},
       .inputs = {{"logits"}, labels, weight},
       .outputs = {{"loss"}},
       .options = loss,
       .infer = infer_cross_entropy,
       .implementations = {{"lines", by_type(F32::cross_entropy, F64::cross_entropy)}},
       .reference = reference::cross_entropy,
       .gradient = {{"cross_entropy_backward",
                     {"logits", "labels", "dloss", "weight"},
                     {"dlogits"}}},
       .make_valid = draw_labels,
       .examples = {"logits=19x10 labels=19:i64",
                    "logits=7x37 labels=7:i32 label_smoothing=0.1 reduction=sum",
                    "logits=2x5x3x7 labels=2x3x7:u8 ignore_index=255 reduction=none",
                    "logits=2x5x3x7 labels=2x3x7:i64 weight=5 label_smoothing=0.1"}},
      {.name = "cross_entropy_backward",
       .backward_of = "cross_entropy",
       .doc = {"The gradient of `cross_entropy`."},
       .inputs = {{"logits"},
                  labels,
                  {.name = "dloss", .takes_number = true, .default_number = 1},
                  weight},
       .outputs = {{"dlogits"}},
       .options = loss,
       .infer = infer_cross_entropy_backward,
       .implementations = {{"lines",
                            by_type(F32::cross_entropy_backward, F64::cross_entropy_backward)}},
       .reference = reference::cross_entropy_backward,
       .make_valid = draw_labels,
       .examples = {"logits=19x10 labels=19:i64 dloss=scalar label_smoothing=0.1",
                    "logits=2x21x3x7:nhwc labels=2x3x7:i32 dloss=2x3x7 reduction=none",
                    "logits=19x10 labels=19:i64 dloss=scalar weight=10 label_smoothing=0.1"}},
  };
}

Tensor ops::softmax(const Tensor& x, const Output& y, const SoftmaxOptions& options,
                    const Context& context) {
  return call(families::softmax, "softmax", {x}, {y}, options, context)[0];
}

Tensor ops::softmax_backward(const Tensor& y, const Tensor& dy, const Output& dx,
                             const SoftmaxOptions& options, const Context& context) {
  return call(families::softmax, "softmax_backward", {y, dy}, {dx}, options, context)[0];
}

Tensor ops::log_softmax(const Tensor& x, const Output& y, const SoftmaxOptions& options,
                        const Context& context) {
  return call(families::softmax, "log_softmax", {x}, {y}, options, context)[0];
}

Tensor ops::log_softmax_backward(const Tensor& y, const Tensor& dy, const Output& dx,
                                 const SoftmaxOptions& options, const Context& context) {
  return call(families::softmax, "log_softmax_backward", {y, dy}, {dx}, options, context)[0];
}

Tensor ops::cross_entropy(const Tensor& logits, const Tensor& labels, const Output& loss,
                          const CrossEntropyOptions& options, const Context& context) {
  return cross_entropy(logits, labels, Tensor(), loss, options, context);
}

Tensor ops::cross_entropy(const Tensor& logits, const Tensor& labels, const Tensor& weight,
                          const Output& loss, const CrossEntropyOptions& options,
                          const Context& context) {
  return call(families::softmax, "cross_entropy", {logits, labels, weight}, {loss}, options,
              context)[0];
}

Tensor ops::cross_entropy_backward(const Tensor& logits, const Tensor& labels, const Tensor& dloss,
                                   const Output& dlogits, const CrossEntropyOptions& options,
                                   const Context& context) {
  return cross_entropy_backward(logits, labels, dloss, Tensor(), dlogits, options, context);
}

Tensor ops::cross_entropy_backward(const Tensor& logits, const Tensor& labels, const Tensor& dloss,
                                   const Tensor& weight, const Output& dlogits,
                                   const CrossEntropyOptions& options, const Context& context) {
  return call(families::softmax, "cross_entropy_backward", {logits, labels, dloss, weight},
              {dlogits}, options, context)[0];
}

}  // namespace gradine
