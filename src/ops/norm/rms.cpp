// RMS norm, which runs on the kernels of layer norm.
#include <gradine/ops/norm.h>

#include "ops/families.h"
#include "ops/norm/cpu/plan.h"
#include "ops/norm/ports.h"
#include "ops/norm/reference.h"
#include "ops/norm/uncentered.h"
#include "runtime/call.h"

namespace gradine {
namespace norm {
namespace {

/// Checks x, the options and the scale at `scale`, and returns the first normalised axis.
int rms_axis(const Inference& call, std::size_t scale) {
  const auto& options = call.options<LayerNormOptions>();
  require_magnitude("epsilon", options.epsilon);
  call.expect_rank(0, 1, kMaxRank);
  const int axis = resolve_axis(options.axis, call.inputs[0].rank());
  call.expect_shape(scale, part_of(call.inputs[0].shape(), axis));
  return axis;
}

void infer_rms(Inference& call) {
  const Spec& x = call.inputs[forward::kX];
  const int axis = rms_axis(call, forward::kScale);
  call.deduce_like(forward::kY, x.shape(), x);
  call.deduce(rms::kResultInverse, part_of(x.shape(), 0, axis), call.compute_type());
}

void infer_rms_backward(Inference& call) {
  using namespace backward;
  const Spec& x = call.inputs[kX];
  const int axis = rms_axis(call, kScale);
  call.expect_shape(kDy, x.shape());
  call.expect_shape(rms::kInputInverse, part_of(x.shape(), 0, axis));
  call.deduce_like(kDx, x.shape(), x);
  call.deduce(kDscale, part_of(x.shape(), axis), call.compute_type());
}

}  // namespace

std::vector<Operator> rms_operators() {
  const std::vector<Option> options{{"axis", &LayerNormOptions::axis},
                                    {"epsilon", &LayerNormOptions::epsilon}};
  return {
      {.name = "rms_norm",
       .doc = {"Divides by the root mean square over the axes from `axis` on, whose extents "
               "`scale` has."},
       .results = "RmsNormalized",
       .inputs = {{"x"}, optional_port("scale")},
       .outputs = {{"y"}, optional_port("inverse_deviation")},
       .options = options,
       .infer = infer_rms,
       .implementations = {{"rows", by_type(Cpu<float>::rms, Cpu<double>::rms)}},
       .reference = reference::rms,
       .gradient = {{"rms_norm_backward",
                     {"x", "dy", "scale", "inverse_deviation"},
                     {"dx", "dscale"}}},
       .traits = {.is_cheap = true},
       .examples = {"x=3x7x37 scale=37 inverse_deviation=auto", "x=5x3x4x5:nhwc axis=1"}},
      {.name = "rms_norm_backward",
       .backward_of = "rms_norm",
       .doc = {"The gradients of `rms_norm`, given its `inverse_deviation` and options."},
       .results = "RmsNormGradients",
       .inputs = {{"x"},
                  {"dy"},
                  optional_port("scale"),
                  {.name = "inverse_deviation", .data = "uniform:0.5,2"}},
       .outputs = {gradient_port("dx"), optional_port("dscale")},
       .options = options,
       .infer = infer_rms_backward,
       .implementations = {{"rows", by_type(Cpu<float>::rms_backward, Cpu<double>::rms_backward)}},
       .reference = reference::rms_backward,
       .examples = {"x=21x37 dy=21x37 scale=37 inverse_deviation=21 dx=auto dscale=auto"}}};
}

}  // namespace norm

ops::RmsNormalized ops::rms_norm(const Tensor& x, const Tensor& scale, const Output& y,
                                 const Output& inverse_deviation, const LayerNormOptions& options,
                                 const Context& context) {
  const auto results =
      call(families::norm, "rms_norm", {x, scale}, {y, inverse_deviation}, options, context);
  return {results[0], results[1]};
}

ops::RmsNormGradients ops::rms_norm_backward(const Tensor& x, const Tensor& dy, const Tensor& scale,
                                             const Tensor& inverse_deviation, const Output& dx,
                                             const Output& dscale, const LayerNormOptions& options,
                                             const Context& context) {
  const auto results = call(families::norm, "rms_norm_backward", {x, dy, scale, inverse_deviation},
                            {dx, dscale}, options, context);
  return {results[0], results[1]};
}

}  // namespace gradine
