#include <gradine/ops/roi.h>

#include "ops/roi/cpu/plan.h"
#include "ops/roi/random_box.h"
#include "ops/roi/reference.h"

namespace gradine {
namespace {

using roi::checked_pooling;
using roi::input_named;
using roi::Method;
using roi::Pooling;
using roi::pooling_of;

void check_argmax_type(const Spec& argmax) {
  require(!argmax || argmax.dtype() == DType::i32 || argmax.dtype() == DType::i64,
          "argmax is {}, expected i32 or i64", argmax.dtype());
}

void infer_forward(Inference& call) {
  const Spec& x = call.inputs[0];
  const Pooling pooling = checked_pooling(call, x.shape());
  call.deduce_like(0, pooling.pooled_shape(), x);
  if (pooling.method == Method::corners) {
    call.deduce(1, pooling.pooled_shape(), call.compute_type(), call.outputs[0].layout().dense());
  }
  if (pooling.method == Method::maximum) {
    call.deduce(1, pooling.pooled_shape(), DType::i32);
    check_argmax_type(call.outputs[1]);
  }
}

void infer_backward(Inference& call) {
  const Spec x = input_named(call, "x");
  const Shape image = x ? x.shape() : call.given_shape(0);
  const Pooling pooling = checked_pooling(call, image);
  for (const std::string_view name : {"dy", "count", "argmax"}) {
    if (const auto port = find_port(call.op->inputs, name)) {
      call.expect_shape(*port, pooling.pooled_shape());
    }
  }
  check_argmax_type(input_named(call, "argmax"));
  call.deduce_like(0, image, x ? x : call.inputs[0]);
  if (const Spec offsets = input_named(call, "offsets"))
    call.deduce_like(1, offsets.shape(), offsets);
}

/// Replaces the rows that name no image, which by default is all of them, with boxes that fit.
void make_valid(const Arrays& arrays, Random& random) {
  const Pooling pooling = pooling_of(arrays.signature);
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
  Doc doc;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::string> examples;
  std::string_view results{};
};

/// The functions of one direction.
struct Pass {
  void (*infer)(Inference&);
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
  std::vector<Option> options;
  Outline forward;
  Outline backward;
  /// What the backward operator is given, and what it makes, as in a `GradientCall`.
  std::vector<std::string_view> saved;
  std::vector<std::string_view> gradients;
  Pass backward_pass = kBackward;
};

Operator make_operator(const Pair& pair, const Outline& outline, Pass pass) {
  const auto plan = [=](Planner& planner) { pass.plan(planner, pooling_of(planner.signature())); };
  return {.name = outline.name,
          .doc = outline.doc,
          .results = outline.results,
          .inputs = outline.inputs,
          .outputs = outline.outputs,
          .options = pair.options,
          .infer = pass.infer,
          .implementations = {{pass.implementation, plan}},
          .reference =
              [=](const Arrays& arrays) { pass.reference(arrays, pooling_of(arrays.signature)); },
          .make_valid = make_valid,
          .examples = outline.examples};
}

template <class Options>
std::vector<Option> options_with(std::vector<Option> more) {
  more.insert(more.begin(), {positional({"output_size", &Options::output_size}),
                             positional({"spatial_scale", &Options::spatial_scale})});
  return more;
}

std::vector<Pair> pairs() {
  const Port x{.name = "x"};
  const Port y{.name = "y"};
  const Port dy{.name = "dy"};
  const Port dx = shaped_port("dx");
  const Port rois{.name = "rois", .constant = true, .data = "uniform:-2,-1"};
  const Port offsets{.name = "offsets", .optional = true};
  const Port count{.name = "count", .optional = true, .data = "integers:4"};
  const Port argmax{.name = "argmax", .holds = Port::Holds::integers};
  const Port optional_argmax{.name = "argmax", .holds = Port::Holds::integers, .optional = true};
  const std::vector<Port> gradients{gradient_port("dx"), optional_port("doffsets")};
  return {
      {options_with<RoiAlignOptions>({{"sampling_ratio", &RoiAlignOptions::sampling_ratio},
                                      {"aligned", &RoiAlignOptions::aligned}}),
       {"roi_align",
        {"The mean of bilinear samples in each bin of each box: [R, C, PH, PW] from [N, C, H, "
         "W].\n\n"
         "`rois` is [R, 5], with rows (image, x1, y1, x2, y2) that `spatial_scale` turns into "
         "pixels. A bin has `sampling_ratio` samples along each axis, or with 0, one for each "
         "pixel it spans. `aligned` shifts boxes by half a pixel, and lets them be smaller than "
         "one.",
         "The mean of bilinear samples in each bin of each box, as `ops.roi_align` explains.\n\n"
         "`rois` is [R, 5], with rows (image, x1, y1, x2, y2), and the result is [R, C, PH, PW]."},
        {x, rois},
        {y},
        {"x=2x19x9x11 rois=5x5 output_size=3 sampling_ratio=2 aligned=true",
         "x=1x3x14x9:nhwc rois=4x5 output_size=2,3 spatial_scale=0.25"}},
       {"roi_align_backward",
        {"The gradient of `roi_align`. `dx` needs a shape."},
        {dy, rois},
        {dx},
        {"dy=5x19x3x3 rois=5x5 dx=2x19x9x11 output_size=3 sampling_ratio=2"}},
       {"dy", "rois"},
       {"dx"}},
      {options_with<RoiPoolOptions>({}),
       {"roi_pool",
        {"The maximum of each bin, and if asked its position row·W + column. Empty bins give 0, "
         "-1.",
         "The maximum of each bin of each box, or 0 if the bin has no pixels."},
        {x, rois},
        {y, optional_argmax},
        {"x=2x19x9x11 rois=5x5 argmax=auto output_size=3,2"},
        "RoiMaxima"},
       {"roi_pool_backward",
        {"The gradient of `roi_pool`. `dx` needs a shape."},
        {dy, rois, argmax},
        {dx},
        {"dy=5x9x3x2 rois=5x5 argmax=5x9x3x2:i32 dx=2x9x9x11 output_size=3,2"}},
       {"dy", "rois", "argmax"},
       {"dx"},
       kMaxBackward},
      {options_with<PsRoiAlignOptions>({{"sampling_ratio", &PsRoiAlignOptions::sampling_ratio}}),
       {"ps_roi_align",
        {"Aligned `roi_align` in which bin (i, j) of channel c reads channel (c·PH + i)·PW + j."},
        {x, rois},
        {y},
        {"x=2x30x9x11 rois=5x5 output_size=2,3"}},
       {"ps_roi_align_backward",
        {"The gradient of `ps_roi_align`. `dx` needs a shape."},
        {dy, rois},
        {dx},
        {"dy=5x5x2x3 rois=5x5 dx=2x30x9x11 output_size=2,3 sampling_ratio=2"}},
       {"dy", "rois"},
       {"dx"}},
      {options_with<RoiPoolOptions>({}),
       {"ps_roi_pool",
        {"The mean of each bin's pixels, from the channels that `ps_roi_align` reads."},
        {x, rois},
        {y},
        {"x=2x30x9x11 rois=5x5 output_size=2,3"}},
       {"ps_roi_pool_backward",
        {"The gradient of `ps_roi_pool`. `dx` needs a shape."},
        {dy, rois},
        {dx},
        {"dy=5x5x2x3 rois=5x5 dx=2x30x9x11 output_size=2,3"}},
       {"dy", "rois"},
       {"dx"}},
      {options_with<DeformRoiPoolOptions>(
           {{"sampling_ratio", &DeformRoiPoolOptions::sampling_ratio},
            {"gamma", &DeformRoiPoolOptions::gamma}}),
       {"deform_roi_pool",
        {"Aligned `roi_align` whose bins are moved by `offsets`, [R, 2, PH, PW] with x first.\n\n"
         "An offset of 1 moves a bin by the fraction `gamma` of its box.",
         "Aligned `roi_align` whose bins are moved by `offsets`, as `ops.deform_roi_pool` "
         "explains."},
        {x, rois, offsets},
        {y},
        {"x=2x10x9x11 rois=5x5 offsets=5x2x3x2 output_size=3,2"}},
       {"deform_roi_pool_backward",
        {"The gradients of `deform_roi_pool`."},
        {dy, x, rois, offsets},
        gradients,
        {"dy=5x10x3x2 x=2x10x9x11 rois=5x5 offsets=5x2x3x2 dx=auto doffsets=auto "
         "output_size=3,2"},
        "DeformRoiGradients"},
       {"dy", "x", "rois", "offsets"},
       {"dx", "doffsets"}},
      {options_with<DeformPsRoiPoolOptions>(
           {{"group_size", &DeformPsRoiPoolOptions::group_size},
            {"part_size", &DeformPsRoiPoolOptions::part_size},
            {"sample_per_part", &DeformPsRoiPoolOptions::sample_per_part},
            {"trans_std", &DeformPsRoiPoolOptions::trans_std}}),
       {"deform_ps_roi_pool",
        {"Deformable position-sensitive pooling to C / group_size² channels.\n\n"
         "`offsets` is [R, 2K, P, P] for K classes and P = `part_size`, which 0 takes from there. "
         "An offset of 1 moves a bin by the fraction `trans_std` of its box. `count` gets the "
         "number of a bin's samples that lay in the image.",
         "Deformable position-sensitive pooling, as `ops.deform_ps_roi_pool` explains."},
        {x, rois, offsets},
        {y, count},
        {"x=2x24x9x11 rois=5x5 offsets=5x4x2x2 count=auto output_size=4,3 group_size=2 "
         "sample_per_part=2",
         "x=2x9x9x11 rois=5x5 output_size=3"},
        "RoiMeans"},
       {"deform_ps_roi_pool_backward",
        {"The gradients of `deform_ps_roi_pool`. Without `count` it counts again, which is "
         "faster."},
        {dy, x, rois, offsets, count},
        gradients,
        {"dy=5x6x4x3 x=2x24x9x11 rois=5x5 offsets=5x4x2x2 count=5x6x4x3 dx=auto doffsets=auto "
         "output_size=4,3 group_size=2 sample_per_part=2"},
        "DeformRoiGradients"},
       {"dy", "x", "rois", "offsets"},
       {"dx", "doffsets"}},
  };
}

}  // namespace

std::vector<Operator> roi_operators() {
  std::vector<Operator> operators;
  for (const Pair& pair : pairs()) {
    Operator forward = make_operator(pair, pair.forward, kForward);
    Operator backward = make_operator(pair, pair.backward, pair.backward_pass);
    forward.gradient = {{backward.name, pair.saved, pair.gradients}};
    backward.backward_of = forward.name;
    operators.insert(operators.end(), {forward, backward});
  }
  return operators;
}

}  // namespace gradine
