#include <gradine/ops/roi.h>

#include <limits>

#include "ops/call.h"
#include "ops/roi/cpu.h"
#include "ops/roi/random_box.h"
#include "ops/roi/reference.h"
#include "ops/window.h"

namespace gradine {
namespace {

using roi::Method;
using roi::Pooling;

/// Taps and `argmax` hold positions in 32 bits.
constexpr Index kMostPixels = std::numeric_limits<std::int32_t>::max();
/// Along an axis. Products of two extents then cannot overflow.
constexpr Index kMostBins = 1 << 16;

Spec input_named(const Signature& call, std::string_view name) {
  return roi::at_port(call.op->inputs, call.inputs, name);
}

double checked_scale(std::string_view name, double value) {
  require(std::abs(value) <= std::numeric_limits<float>::max(),
          "{} is {}, expected a finite number", name, value);
  return value;
}

Index checked_samples(std::string_view name, Index samples) {
  require(samples <= roi::kMostSamples, "{} is {}, expected at most {}", name, samples,
          roi::kMostSamples);
  return samples;
}

/// What all options structs have.
template <class Options>
Pooling pooling_by(Method method, const Options& options) {
  const Dims bins = per_axis("output_size", options.output_size, 2, 1);
  require(std::ranges::max(bins) <= kMostBins, "output_size is {}, expected at most {}", bins,
          kMostBins);
  require(options.spatial_scale > 0, "spatial_scale is {}, expected more than 0",
          options.spatial_scale);
  Pooling pooling{.method = method,
                  .spatial_scale = checked_scale("spatial_scale", options.spatial_scale),
                  .down = {.bins = bins[0]},
                  .across = {.bins = bins[1]}};
  if constexpr (requires { options.sampling_ratio; }) {
    pooling.samples = checked_samples("sampling_ratio", options.sampling_ratio);
  }
  return pooling;
}

Pooling position_sensitive(Pooling pooling) {
  pooling.down.groups = pooling.down.bins;
  pooling.across.groups = pooling.across.bins;
  return pooling;
}

Pooling roi_align_pooling(const Signature& call) {
  Pooling pooling = pooling_by(Method::centres, call.options<RoiAlignOptions>());
  pooling.aligned = call.options<RoiAlignOptions>().aligned;
  return pooling;
}

Pooling roi_pool_pooling(const Signature& call) {
  return pooling_by(Method::maximum, call.options<RoiPoolOptions>());
}

Pooling ps_roi_align_pooling(const Signature& call) {
  return position_sensitive(pooling_by(Method::centres, call.options<PsRoiAlignOptions>()));
}

Pooling ps_roi_pool_pooling(const Signature& call) {
  return position_sensitive(pooling_by(Method::average, call.options<RoiPoolOptions>()));
}

Pooling deform_roi_pool_pooling(const Signature& call) {
  const auto& options = call.options<DeformRoiPoolOptions>();
  Pooling pooling = pooling_by(Method::centres, options);
  pooling.offset_scale = checked_scale("gamma", options.gamma);
  if (!input_named(call, "offsets")) return pooling;
  pooling.down.parts = pooling.down.bins;
  pooling.across.parts = pooling.across.bins;
  return pooling;
}

Pooling deform_ps_roi_pool_pooling(const Signature& call) {
  const auto& options = call.options<DeformPsRoiPoolOptions>();
  require(options.group_size > 0, "group_size is {}, expected 1 or more", options.group_size);
  require(options.part_size >= 0, "part_size is {}, expected 0 or more", options.part_size);
  require(options.sample_per_part > 0, "sample_per_part is {}, expected 1 or more",
          options.sample_per_part);
  Pooling pooling = pooling_by(Method::corners, options);
  pooling.samples = checked_samples("sample_per_part", options.sample_per_part);
  pooling.offset_scale = checked_scale("trans_std", options.trans_std);
  pooling.down.groups = pooling.across.groups = options.group_size;

  const Spec offsets = input_named(call, "offsets");
  if (!offsets) return pooling;
  const Shape& shape = offsets.shape();
  require(shape.size() == 4 && shape[1] > 0 && shape[1] % 2 == 0 && shape[2] > 0,
          "offsets has shape {}, expected [boxes, 2 * classes, part_size, part_size]", shape);
  pooling.classes = shape[1] / 2;
  pooling.down.parts = pooling.across.parts = options.part_size > 0 ? options.part_size : shape[2];
  return pooling;
}

/// Checks an operator's options, and says what it does with them.
using Describe = Pooling (*)(const Signature&);

/// Checks the shapes too. `image` is that of x, or of dx where there is no x.
Pooling checked_pooling(const Signature& call, Describe describe, const Shape& image) {
  const std::string_view name = input_named(call, "x") ? "x" : "dx";
  const Shape rois = input_named(call, "rois").shape();
  require(image.size() == 4 && std::ranges::min(image) >= 0,
          "{} has shape {}, expected [N, C, H, W]", name, image);
  require(rois.size() == 2 && rois[1] == roi::kBoxValues, "rois has shape {}, expected [boxes, 5]",
          rois);
  require<Unsupported>(
      checked_mul(std::max<Index>(image[2], 1), std::max<Index>(image[3], 1)) <= kMostPixels,
      "{} has shape {}, but an image may have at most {} pixels", name, image, kMostPixels);

  Pooling pooling = describe(call);
  const Index groups = checked_mul(pooling.down.groups, pooling.across.groups);
  require(image[1] % groups == 0,
          "{} has {} channels, expected a multiple of its {} x {} groups of bins", name, image[1],
          pooling.down.groups, pooling.across.groups);
  pooling.images = image[0];
  pooling.boxes = rois[0];
  pooling.channels = image[1] / groups;
  pooling.down.size = image[2];
  pooling.across.size = image[3];

  if (const Spec offsets = input_named(call, "offsets")) {
    const Shape shape{pooling.boxes, 2 * pooling.classes, pooling.down.parts, pooling.across.parts};
    require(offsets.shape() == shape, "offsets has shape {}, expected {}", offsets.shape(), shape);
    require(pooling.channels % pooling.classes == 0,
            "offsets has {} classes, expected a divisor of the output's {} channels",
            pooling.classes, pooling.channels);
  }
  return pooling;
}

/// Of a problem whose outputs have been deduced.
Pooling pooling_of(const Signature& call, Describe describe) {
  const Spec x = input_named(call, "x");
  return checked_pooling(call, describe, (x ? x : call.outputs[0]).shape());
}

void check_argmax_type(const Spec& argmax) {
  require(!argmax || argmax.dtype() == DType::i32 || argmax.dtype() == DType::i64,
          "argmax is {}, expected i32 or i64", argmax.dtype());
}

void infer_forward(Inference& call, Describe describe) {
  const Spec& x = call.inputs[0];
  const Pooling pooling = checked_pooling(call, describe, x.shape());
  call.deduce_like(0, pooling.pooled_shape(), x);
  if (pooling.method == Method::corners) call.deduce_like(1, pooling.pooled_shape(), x);
  if (pooling.method == Method::maximum) {
    call.deduce(1, pooling.pooled_shape(), DType::i32);
    check_argmax_type(call.outputs[1]);
  }
}

void infer_backward(Inference& call, Describe describe) {
  const Spec x = input_named(call, "x");
  const Shape image = x ? x.shape() : call.given_shape(0);
  const Pooling pooling = checked_pooling(call, describe, image);
  for (const std::string_view name : {"dy", "count", "argmax"}) {
    if (const auto port = roi::find_port(call.op->inputs, name)) {
      call.expect_shape(*port, pooling.pooled_shape());
    }
  }
  check_argmax_type(input_named(call, "argmax"));
  call.deduce_like(0, image, x ? x : call.inputs[0]);
  if (const Spec offsets = input_named(call, "offsets"))
    call.deduce_like(1, offsets.shape(), offsets);
}

/// Replaces the rows that name no image, which by default is all of them, with boxes that fit.
void make_valid(const Arrays& arrays, const Pooling& pooling, Random& random) {
  const std::vector<Port>& ports = arrays.signature.op->inputs;
  const Array rois = roi::at_port(ports, arrays.inputs, "rois");
  for (Index row = 0; row < pooling.boxes && pooling.images > 0; ++row) {
    double* const box = &rois[row * roi::kBoxValues];
    if (is_image_index(box[0], pooling.images)) continue;
    const double scale = pooling.spatial_scale;
    std::ranges::copy(roi::random_box(random, pooling.images, pooling.down.size / scale,
                                      pooling.across.size / scale),
                      box);
  }
  for (double& position : roi::at_port(ports, arrays.inputs, "argmax").values) {
    position = static_cast<double>(random.below(pooling.pixels() + 1) - 1);
  }
}

/// An operator without its functions.
struct Outline {
  std::string_view name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::string> examples;
};

/// The functions of one direction.
struct Pass {
  void (*infer)(Inference&, Describe);
  std::string_view implementation;
  void (*plan)(Planner&, const Pooling&);
  void (*reference)(const Arrays&, const Pooling&);
};

constexpr Pass kForward{infer_forward, "slabs", roi::plan_forward, reference::roi_forward};
constexpr Pass kBackward{infer_backward, "slabs", roi::plan_backward, reference::roi_backward};
constexpr Pass kMaxBackward{infer_backward, "planes", roi::plan_max_backward,
                            reference::roi_backward};

/// An operator and its backward one.
struct Pair {
  Describe describe;
  std::vector<Option> options;
  Outline forward;
  Outline backward;
  Pass backward_pass = kBackward;
};

Operator make_operator(const Pair& pair, const Outline& outline, Pass pass) {
  const Describe describe = pair.describe;
  const auto plan = [=](Planner& planner) {
    pass.plan(planner, pooling_of(planner.signature(), describe));
  };
  return {.name = outline.name,
          .inputs = outline.inputs,
          .outputs = outline.outputs,
          .options = pair.options,
          .infer = [=](Inference& call) { pass.infer(call, describe); },
          .implementations = {{pass.implementation, plan}},
          .reference =
              [=](const Arrays& arrays) {
                pass.reference(arrays, pooling_of(arrays.signature, describe));
              },
          .make_valid =
              [=](const Arrays& arrays, Random& random) {
                make_valid(arrays, pooling_of(arrays.signature, describe), random);
              },
          .examples = outline.examples};
}

template <class Options>
std::vector<Option> options_with(std::vector<Option> more) {
  more.insert(more.begin(), {Option("output_size", &Options::output_size),
                             Option("spatial_scale", &Options::spatial_scale)});
  return more;
}

std::vector<Pair> pairs() {
  const Port x{.name = "x"};
  const Port y{.name = "y"};
  const Port dy{.name = "dy"};
  const Port dx{.name = "dx"};
  const Port rois{.name = "rois", .constant = true, .data = "uniform:-2,-1"};
  const Port offsets{.name = "offsets", .optional = true};
  const Port count{.name = "count", .optional = true, .data = "integers:4"};
  const Port argmax{.name = "argmax", .holds = Port::Holds::integers};
  const Port optional_argmax{.name = "argmax", .holds = Port::Holds::integers, .optional = true};
  const std::vector<Port> gradients{{.name = "dx", .optional = true},
                                    {.name = "doffsets", .optional = true}};
  return {
      {roi_align_pooling,
       options_with<RoiAlignOptions>({{"sampling_ratio", &RoiAlignOptions::sampling_ratio},
                                      {"aligned", &RoiAlignOptions::aligned}}),
       {"roi_align",
        {x, rois},
        {y},
        {"x=2x19x9x11 rois=5x5 output_size=3 sampling_ratio=2 aligned=true",
         "x=1x3x14x9:nhwc rois=4x5 output_size=2,3 spatial_scale=0.25"}},
       {"roi_align_backward",
        {dy, rois},
        {dx},
        {"dy=5x19x3x3 rois=5x5 dx=2x19x9x11 output_size=3 sampling_ratio=2"}}},
      {roi_pool_pooling,
       options_with<RoiPoolOptions>({}),
       {"roi_pool",
        {x, rois},
        {y, optional_argmax},
        {"x=2x19x9x11 rois=5x5 argmax=auto output_size=3,2"}},
       {"roi_pool_backward",
        {dy, rois, argmax},
        {dx},
        {"dy=5x9x3x2 rois=5x5 argmax=5x9x3x2:i32 dx=2x9x9x11 output_size=3,2"}},
       kMaxBackward},
      {ps_roi_align_pooling,
       options_with<PsRoiAlignOptions>({{"sampling_ratio", &PsRoiAlignOptions::sampling_ratio}}),
       {"ps_roi_align", {x, rois}, {y}, {"x=2x30x9x11 rois=5x5 output_size=2,3"}},
       {"ps_roi_align_backward",
        {dy, rois},
        {dx},
        {"dy=5x5x2x3 rois=5x5 dx=2x30x9x11 output_size=2,3 sampling_ratio=2"}}},
      {ps_roi_pool_pooling,
       options_with<RoiPoolOptions>({}),
       {"ps_roi_pool", {x, rois}, {y}, {"x=2x30x9x11 rois=5x5 output_size=2,3"}},
       {"ps_roi_pool_backward",
        {dy, rois},
        {dx},
        {"dy=5x5x2x3 rois=5x5 dx=2x30x9x11 output_size=2,3"}}},
      {deform_roi_pool_pooling,
       options_with<DeformRoiPoolOptions>(
           {{"sampling_ratio", &DeformRoiPoolOptions::sampling_ratio},
            {"gamma", &DeformRoiPoolOptions::gamma}}),
       {"deform_roi_pool",
        {x, rois, offsets},
        {y},
        {"x=2x10x9x11 rois=5x5 offsets=5x2x3x2 output_size=3,2"}},
       {"deform_roi_pool_backward",
        {dy, x, rois, offsets},
        gradients,
        {"dy=5x10x3x2 x=2x10x9x11 rois=5x5 offsets=5x2x3x2 dx=auto doffsets=auto "
         "output_size=3,2"}}},
      {deform_ps_roi_pool_pooling,
       options_with<DeformPsRoiPoolOptions>(
           {{"group_size", &DeformPsRoiPoolOptions::group_size},
            {"part_size", &DeformPsRoiPoolOptions::part_size},
            {"sample_per_part", &DeformPsRoiPoolOptions::sample_per_part},
            {"trans_std", &DeformPsRoiPoolOptions::trans_std}}),
       {"deform_ps_roi_pool",
        {x, rois, offsets},
        {y, count},
        {"x=2x24x9x11 rois=5x5 offsets=5x4x2x2 count=auto output_size=4,3 group_size=2 "
         "sample_per_part=2",
         "x=2x9x9x11 rois=5x5 output_size=3"}},
       {"deform_ps_roi_pool_backward",
        {dy, x, rois, offsets, count},
        gradients,
        {"dy=5x6x4x3 x=2x24x9x11 rois=5x5 offsets=5x4x2x2 count=5x6x4x3 dx=auto doffsets=auto "
         "output_size=4,3 group_size=2 sample_per_part=2"}}},
  };
}

}  // namespace

Pooling roi::pooling_of(const Signature& call) {
  const std::vector<Pair> all = pairs();
  const auto pair = std::ranges::find_if(
      all, [&](const Pair& each) { return call.op->name.starts_with(each.forward.name); });
  return gradine::pooling_of(call, pair->describe);
}

std::vector<Operator> roi_operators() {
  std::vector<Operator> operators;
  for (const Pair& pair : pairs()) {
    operators.push_back(make_operator(pair, pair.forward, kForward));
    operators.push_back(make_operator(pair, pair.backward, pair.backward_pass));
  }
  return operators;
}

Tensor ops::roi_align(const Tensor& x, const Tensor& rois, const Output& y,
                      const RoiAlignOptions& options, const Context& context) {
  return call("roi_align", {x, rois}, {y}, options, context)[0];
}

Tensor ops::roi_align_backward(const Tensor& dy, const Tensor& rois, const Output& dx,
                               const RoiAlignOptions& options, const Context& context) {
  return call("roi_align_backward", {dy, rois}, {dx}, options, context)[0];
}

ops::RoiPoolResult ops::roi_pool(const Tensor& x, const Tensor& rois, const Output& y,
                                 const Output& argmax, const RoiPoolOptions& options,
                                 const Context& context) {
  const auto results = call("roi_pool", {x, rois}, {y, argmax}, options, context);
  return {results[0], results[1]};
}

Tensor ops::roi_pool_backward(const Tensor& dy, const Tensor& rois, const Tensor& argmax,
                              const Output& dx, const RoiPoolOptions& options,
                              const Context& context) {
  return call("roi_pool_backward", {dy, rois, argmax}, {dx}, options, context)[0];
}

Tensor ops::ps_roi_align(const Tensor& x, const Tensor& rois, const Output& y,
                         const PsRoiAlignOptions& options, const Context& context) {
  return call("ps_roi_align", {x, rois}, {y}, options, context)[0];
}

Tensor ops::ps_roi_align_backward(const Tensor& dy, const Tensor& rois, const Output& dx,
                                  const PsRoiAlignOptions& options, const Context& context) {
  return call("ps_roi_align_backward", {dy, rois}, {dx}, options, context)[0];
}

Tensor ops::ps_roi_pool(const Tensor& x, const Tensor& rois, const Output& y,
                        const RoiPoolOptions& options, const Context& context) {
  return call("ps_roi_pool", {x, rois}, {y}, options, context)[0];
}

Tensor ops::ps_roi_pool_backward(const Tensor& dy, const Tensor& rois, const Output& dx,
                                 const RoiPoolOptions& options, const Context& context) {
  return call("ps_roi_pool_backward", {dy, rois}, {dx}, options, context)[0];
}

Tensor ops::deform_roi_pool(const Tensor& x, const Tensor& rois, const Tensor& offsets,
                            const Output& y, const DeformRoiPoolOptions& options,
                            const Context& context) {
  return call("deform_roi_pool", {x, rois, offsets}, {y}, options, context)[0];
}

ops::DeformRoiGradients ops::deform_roi_pool_backward(const Tensor& dy, const Tensor& x,
                                                      const Tensor& rois, const Tensor& offsets,
                                                      const Output& dx, const Output& doffsets,
                                                      const DeformRoiPoolOptions& options,
                                                      const Context& context) {
  const auto results =
      call("deform_roi_pool_backward", {dy, x, rois, offsets}, {dx, doffsets}, options, context);
  return {results[0], results[1]};
}

ops::DeformPsRoiPoolResult ops::deform_ps_roi_pool(const Tensor& x, const Tensor& rois,
                                                   const Tensor& offsets, const Output& y,
                                                   const Output& count,
                                                   const DeformPsRoiPoolOptions& options,
                                                   const Context& context) {
  const auto results = call("deform_ps_roi_pool", {x, rois, offsets}, {y, count}, options, context);
  return {results[0], results[1]};
}

ops::DeformRoiGradients ops::deform_ps_roi_pool_backward(const Tensor& dy, const Tensor& x,
                                                         const Tensor& rois, const Tensor& offsets,
                                                         const Tensor& count, const Output& dx,
                                                         const Output& doffsets,
                                                         const DeformPsRoiPoolOptions& options,
                                                         const Context& context) {
  const auto results = call("deform_ps_roi_pool_backward", {dy, x, rois, offsets, count},
                            {dx, doffsets}, options, context);
  return {results[0], results[1]};
}

}  // namespace gradine
