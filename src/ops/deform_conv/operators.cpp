#include <gradine/ops/deform_conv.h>

#include "cpu/gemm/scaled.h"
#include "ops/deform_conv/cpu/plan.h"
#include "ops/deform_conv/geometry.h"
#include "ops/deform_conv/reference.h"
#include "ops/families.h"
#include "runtime/call.h"
#include "runtime/limits.h"

namespace gradine {
namespace deform_conv {

Geometry::Geometry(const Signature& call) {
  const Shape& x = call.inputs[kX].shape();
  const Shape& w = call.inputs[kW].shape();
  const Shape& offsets = call.inputs[kOffsets].shape();
  const auto& options = call.options<DeformConvOptions>();
  images = x[0];
  channels = x[1];
  filters = w[0];
  require(channels > 0, "x has shape {}, expected at least one channel", x);
  require(w.product() > 0, "w has shape {}, expected no extent of 0", w);
  require(channels % w[1] == 0, "w has shape {}, expected channels that divide the {} of x", w,
          channels);
  groups = channels / w[1];
  require(filters % groups == 0, "w has shape {}, expected filters that divide into {} groups", w,
          groups);

  const Window window = make_window(
      part_of(x, 2), {part_of(w, 2), options.stride, options.dilation, options.padding});
  rows = window[1];
  columns = window[2];
  require_filters(groups, std::max(channels, filters) / groups, taps());
  require_numbered_pixels("x", in_pixels());

  offset_groups = offsets[1] / (2 * taps());
  require(offset_groups > 0 && offsets[1] % (2 * taps()) == 0,
          "offsets has shape {}, expected a positive multiple of {} channels: two for each tap",
          offsets, 2 * taps());
  require(channels % offset_groups == 0,
          "offsets has shape {}, but its {} offset groups do not divide the {} channels of x",
          offsets, offset_groups, channels);
}

namespace {

Geometry check_inputs(const Inference& call) {
  for (const Inputs input : {kX, kOffsets, kW}) call.expect_rank(input, 4, 4);
  const Geometry geometry(call);
  const Index samples = geometry.offset_groups * geometry.taps();
  call.expect_shape(kOffsets, geometry.maps(2 * samples));
  call.expect_shape(kMask, geometry.maps(samples));
  return geometry;
}

void infer_forward(Inference& call) {
  const Geometry geometry = check_inputs(call);
  call.expect_shape(kBias, {geometry.filters});
  call.deduce_like(0, geometry.maps(geometry.filters), call.inputs[kX]);
}

void infer_backward(Inference& call) {
  const Geometry geometry = check_inputs(call);
  call.expect_shape(kDy, geometry.maps(geometry.filters));
  for (const Inputs input : {kX, kOffsets, kMask}) {
    const Spec& spec = call.inputs[input];
    if (spec) call.deduce_like(input, spec.shape(), spec);
  }
  const Spec& w = call.inputs[kW];
  call.deduce(kDw, w.shape(), call.compute_type(), w.layout().dense());
  call.deduce(kDbias, {geometry.filters}, call.compute_type());
}

/// Of one of the matrix products.
double product_flops(const Signature& call) {
  const Geometry geometry(call);
  return 2.0 * geometry.images * geometry.out_pixels() * call.inputs[kW].count();
}

double backward_flops(const Signature& call) {
  const std::vector<Spec>& out = call.outputs;
  const bool through_samples = out[kDx] || out[kDoffsets] || out[kDmask];
  return product_flops(call) * ((through_samples ? 1 : 0) + (out[kDw] ? 1 : 0));
}

bool gains_by_int16(const Signature& call) {
  const Geometry geometry(call);
  return gemm::gains_by_int16(geometry.images * geometry.out_pixels(), geometry.group_filters(),
                              geometry.group_channels());
}

using PlanProducts = void(Planner&, const gemm::Microkernel&);

template <PlanProducts* kF32, PlanProducts* kF64>
std::vector<Implementation> products(Support (*supports_bf16)(const Signature&)) {
  Implementation int16 = gemm::in_int16(
      [](Planner& plan) { kF32(plan, gemm::int16_microkernel(plan.isa())); }, gains_by_int16);
  int16.supports = [](const Signature& call) -> Support {
    const Geometry geometry(call);
    if (std::min(geometry.group_channels(), geometry.group_filters()) < 2)
      return "it needs wider groups";
    return gemm::supports_int16(call);
  };
  return {gemm::in_pairs([](Planner& plan) { kF32(plan, gemm::bf16_microkernel(plan.isa())); },
                         supports_bf16),
          int16,
          {"gemm",
           by_type([](Planner& plan) { kF32(plan, gemm::microkernel(DType::f32, plan.isa())); },
                   [](Planner& plan) { kF64(plan, gemm::microkernel(DType::f64, plan.isa())); })}};
}

/// The samples are rounded to bf16, which only a result in bf16 has room for.
Support forward_in_bf16(const Signature& call) {
  if (Geometry(call).group_channels() % 2 != 0) return "it needs groups of whole pairs of channels";
  return gemm::supports_bf16(call, {call.inputs[kX], call.outputs[0]}, call.inputs[kW],
                             call.outputs[0]);
}

/// Only dy·w is in bf16, since dw takes the samples as they are. The weights are never rounded.
Support backward_in_bf16(const Signature& call) {
  if (Geometry(call).group_filters() % 2 != 0) return "it needs groups of whole pairs of filters";
  return gemm::supports_bf16(call, {call.inputs[kDy], call.inputs[kW]}, {}, {});
}

}  // namespace
}  // namespace deform_conv

std::vector<Operator> deform_conv_operators() {
  using namespace deform_conv;
  const std::vector<Option> options{{"stride", &DeformConvOptions::stride},
                                    {"padding", &DeformConvOptions::padding},
                                    {"dilation", &DeformConvOptions::dilation}};
  return {
      {.name = "deform_conv2d",
       .doc = {"Convolves `x`, [N, C, H, W], with every tap of every output pixel moved by its "
               "offset.\n\n"
               "`w` is [O, C/G, KH, KW]. For D offset groups, `offsets` is [N, D·KH·KW·2, OH, OW], "
               "down before across, and `mask`, which scales each sample, is [N, D·KH·KW, OH, OW].",
               "Convolves with every tap moved by its offset. `ops.deform_conv2d` has the shapes."},
       .inputs = {{"x"}, {"offsets"}, optional_port("mask"), {"w"}, optional_port("bias")},
       .outputs = {{"y"}},
       .options = options,
       .infer = infer_forward,
       .implementations = products<plan_forward<float>, plan_forward<double>>(forward_in_bf16),
       .reference = reference::deform_conv2d,
       .gradient = {{"deform_conv2d_backward",
                     {"x", "offsets", "mask", "w", "dy"},
                     {"dx", "doffsets", "dmask", "dw", "dbias"}}},
       .flops = product_flops,
       .examples = {"x=2x10x5x6 offsets=2x18x5x6 mask=2x9x5x6 w=7x10x3x3 bias=7 padding=1",
                    "x=1x12x7x6:nhwc offsets=1x36x3x4 w=4x6x2x3 stride=2,1 dilation=2,1",
                    "x=2x9x4x4 offsets=2x8x3x3 mask=2x4x3x3 w=9x1x2x2 bias=9",
                    "x=1x6x4x4:bf16 offsets=1x8x3x3 w=5x6x2x2:bf16 bias=5",
                    "x=1x6x4x4 offsets=1x8x3x3 w=5x6x2x2 bias=5 precision=fast"}},
      {.name = "deform_conv2d_backward",
       .backward_of = "deform_conv2d",
       .doc = {"The gradients of `deform_conv2d`. Each may be skipped, and its work with it."},
       .results = "DeformConvGradients",
       .inputs = {{"x"}, {"offsets"}, optional_port("mask"), {"w"}, {"dy"}},
       .outputs = {gradient_port("dx"), gradient_port("doffsets"), optional_port("dmask"),
                   gradient_port("dw"), optional_port("dbias")},
       .options = options,
       .infer = infer_backward,
       .implementations = products<plan_backward<float>, plan_backward<double>>(backward_in_bf16),
       .reference = reference::deform_conv2d_backward,
       .flops = backward_flops,
       .examples =
           {("x=2x19x5x6 offsets=2x18x5x6 mask=2x9x5x6 w=7x19x3x3 dy=2x7x5x6 padding=1 "
             "dx=auto doffsets=auto dmask=auto dw=auto dbias=auto"),
            ("x=1x12x7x6:nhwc offsets=1x36x3x4 w=4x6x2x3 dy=1x4x3x4 stride=2,1 "
             "dilation=2,1 dx+=nChw8c doffsets=auto dw+=hwio"),
            "x=2x9x4x4 offsets=2x8x3x3 w=9x1x2x2 dy=2x9x3x3 dx=auto dw=auto",
            "x=1x5x4x4:bf16 offsets=1x8x3x3 w=6x5x2x2:bf16 dy=1x6x3x3:bf16 dx=auto dw=auto",
            "x=1x5x4x4 offsets=1x8x3x3 w=6x5x2x2 dy=1x6x3x3 dx=auto dw=auto precision=fast"}},
  };
}

Tensor ops::deform_conv2d(const Tensor& x, const Tensor& offsets, const Tensor& mask,
                          const Tensor& w, const Tensor& bias, const Output& y,
                          const DeformConvOptions& options, const Context& context) {
  return call(families::deform_conv, "deform_conv2d", {x, offsets, mask, w, bias}, {y}, options,
              context)[0];
}

ops::DeformConvGradients ops::deform_conv2d_backward(
    const Tensor& x, const Tensor& offsets, const Tensor& mask, const Tensor& w, const Tensor& dy,
    const Output& dx, const Output& doffsets, const Output& dmask, const Output& dw,
    const Output& dbias, const DeformConvOptions& options, const Context& context) {
  const std::vector<Tensor> made =
      call(families::deform_conv, "deform_conv2d_backward", {x, offsets, mask, w, dy},
           {dx, doffsets, dmask, dw, dbias}, options, context);
  return {made[0], made[1], made[2], made[3], made[4]};
}

}  // namespace gradine
