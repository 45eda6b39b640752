#include "core/random.h"
#include "ops/families.h"
#include "ops/sampling/cpu/plan.h"
#include "ops/sampling/reference.h"
#include "ops/sampling/sampling.h"
#include "runtime/call.h"
#include "runtime/limits.h"

namespace gradine {

template <>
inline constexpr std::array kNames<GridMode>{"bilinear", "nearest", "bicubic"};
template <>
inline constexpr std::array kNames<GridPadding>{"zeros", "border", "reflection"};

namespace sampling {

Sampling::Sampling(const Signature& call) : is_attention(call.inputs.size() > kWeights) {
  const Shape& image = call.inputs[kImage].shape();
  const Shape& points = call.inputs[coordinates()].shape();
  images = image[0];
  if (is_attention) {
    rule = {.from_zero = true};
    pixels = image[1];
    heads = image[2];
    channels = image[3];
    queries = points[1];
    levels = points[3];
    level_points = points[4];
    return;
  }
  const auto& options = call.options<GridSampleOptions>();
  rule = {options.mode, options.padding_mode, options.align_corners};
  channels = image[1];
  pixels = image[2] * image[3];
  queries = points[1] * points[2];
  only_level = {static_cast<std::int32_t>(image[2]), static_cast<std::int32_t>(image[3])};
}

void check_levels(const Sampling& sizes, const Index* shapes, const Index* starts,
                  ImageLevel* levels) {
  read_levels(shapes, starts, sizes.levels, sizes.pixels, levels,
              [](LevelFault fault, auto... values) { fail(kLevelFaults[fault], values...); });
}

namespace {

/// These check the forward call's inputs, and return the shape of its output.
Shape check_grid(const Inference& call) {
  for (const std::size_t input : {std::size_t{kImage}, kGrid}) call.expect_rank(input, 4, 4);
  const Shape& x = call.inputs[kImage].shape();
  const Shape& grid = call.inputs[kGrid].shape();
  call.expect_shape(kGrid, {x[0], grid[1], grid[2], 2});
  require(x[2] > 0 && x[3] > 0, "x has shape {}, expected no empty spatial axis", x);
  require_sides(part_of(x, 2), kLongestSide);
  require_numbered_pixels("x", x[2] * x[3]);
  // These throw for a number that is no enumerator.
  name_of(call.options<GridSampleOptions>().mode);
  name_of(call.options<GridSampleOptions>().padding_mode);
  return {x[0], x[1], grid[1], grid[2]};
}

Shape check_attention(const Inference& call) {
  call.expect_rank(kImage, 4, 4);
  call.expect_rank(kLocations, 6, 6);
  const Sampling s(call);
  const Shape points{s.images, s.queries, s.heads, s.levels, s.level_points};
  call.expect_shape(kLocations, joined(points, {2}));
  call.expect_shape(kWeights, points);
  call.expect_shape(kShapes, {s.levels, 2});
  call.expect_shape(kStarts, {s.levels});
  require(s.levels > 0, "spatial_shapes has shape [0, 2], expected at least one level");
  require_numbered_pixels("value", s.pixels);
  return {s.images, s.queries, s.heads * s.channels};
}

template <Shape kCheck(const Inference&)>
void infer_forward(Inference& call) {
  call.deduce_like(0, kCheck(call), call.inputs[kImage]);
}

template <Shape kCheck(const Inference&)>
void infer_backward(Inference& call) {
  call.expect_shape(call.inputs.size() - 1, kCheck(call));
  const Sampling sizes(call);
  const std::array<std::size_t, 3> sources{kImage, sizes.coordinates(), kWeights};
  for (std::size_t output = 0; output < call.outputs.size(); ++output) {
    const Spec& source = call.inputs[sources[output]];
    call.deduce_like(output, source.shape(), source);
  }
}

/// Cuts the pixels into random levels.
void make_levels(const Arrays& arrays, Random& random) {
  const Sampling sizes(arrays.signature);
  for (Index level = 0, start = 0; level < sizes.levels; ++level) {
    const Index rest = sizes.pixels - start;
    const Index area = level + 1 == sizes.levels ? rest : rest / 2 + random.below(rest / 4 + 1);
    Index height = 1 + random.below(1 + static_cast<Index>(std::sqrt(2.0 * area)));
    while (area % height != 0) --height;
    arrays.inputs[kShapes].at({level, 0}) = height;
    arrays.inputs[kShapes].at({level, 1}) = floor_div(area, height);
    arrays.inputs[kStarts][level] = start;
    start += area;
  }
}

}  // namespace
}  // namespace sampling

std::vector<Operator> sampling_operators() {
  using namespace sampling;
  const std::vector<Option> options{{"mode", &GridSampleOptions::mode},
                                    {"padding_mode", &GridSampleOptions::padding_mode},
                                    {"align_corners", &GridSampleOptions::align_corners}};
  const std::vector<Implementation> forward{
      {"gather", by_type(plan_forward<float>, plan_forward<double>)}};
  const std::vector<Implementation> backward{
      {"ordered_scatter", by_type(plan_backward<float>, plan_backward<double>)}};
  const Port grid{.name = "grid", .data = "uniform:-1.3,1.3"};
  const Port shapes{.name = "spatial_shapes", .holds = Port::Holds::integers};
  const Port starts{.name = "level_start_index", .holds = Port::Holds::integers};
  const Port locations{.name = "sampling_locations", .data = "uniform:-0.15,1.15"};
  const std::string attention =
      "value=2x40x3x5 spatial_shapes=2x2:i64 level_start_index=2:i32 "
      "sampling_locations=2x4x3x2x3x2 attention_weights=2x4x3x2x3";
  return {
      {.name = "grid_sample",
       .doc = {"Samples `x`, [N, C, H, W], at the points of `grid`, [N, OH, OW, 2].\n\n"
               "A point is (x, y), and the image spans -1 to 1 on both axes."},
       .inputs = {{"x"}, grid},
       .outputs = {{"y"}},
       .options = options,
       .infer = infer_forward<check_grid>,
       .implementations = forward,
       .reference = reference::sample_points,
       .gradient = {{"grid_sample_backward", {"x", "grid", "dy"}, {"dx", "dgrid"}}},
       .examples = {"x=2x3x5x6 grid=2x4x7x2",
                    "x=1x19x4x3:nhwc grid=1x3x2x2 mode=bicubic padding_mode=reflection",
                    "x=2x1x3x4 grid=2x2x5x2 mode=nearest padding_mode=border align_corners=true"}},
      {.name = "grid_sample_backward",
       .backward_of = "grid_sample",
       .doc = {"The gradients of `grid_sample`. Each may be skipped, and its work with it."},
       .results = "GridSampleGradients",
       .inputs = {{"x"}, grid, {"dy"}},
       .outputs = {gradient_port("dx"), gradient_port("dgrid")},
       .options = options,
       .infer = infer_backward<check_grid>,
       .implementations = backward,
       .reference = reference::sample_points_backward,
       .examples = {"x=2x3x5x6 grid=2x4x7x2 dy=2x3x4x7 dx=auto dgrid=auto",
                    "x=1x70x4x3:nhwc grid=1x3x2x2 dy=1x70x3x2 dx+=nChw8c dgrid=auto mode=bicubic "
                    "padding_mode=border"}},
      {.name = "ms_deform_attn",
       .doc = {"Multi-scale deformable attention, as in Deformable DETR.\n\n"
               "`value` is [N, S, M, D], in which level l is `spatial_shapes[l]` = (H, W) pixels "
               "from `level_start_index[l]`. `sampling_locations` is [N, Q, M, L, P, 2], as (x, y) "
               "from 0 to 1, and `attention_weights` is [N, Q, M, L, P]. The result, [N, Q, M·D], "
               "is the weighted sum of bilinear samples."},
       .inputs = {{"value"}, shapes, starts, locations, {"attention_weights"}},
       .outputs = {{"y"}},
       .infer = infer_forward<check_attention>,
       .implementations = forward,
       .reference = reference::sample_points,
       .gradient = {{"ms_deform_attn_backward",
                     {"value", "spatial_shapes", "level_start_index", "sampling_locations",
                      "attention_weights", "dy"},
                     {"dvalue", "dsampling_locations", "dattention_weights"}}},
       .make_valid = make_levels,
       .examples = {attention}},
      {.name = "ms_deform_attn_backward",
       .backward_of = "ms_deform_attn",
       .doc = {"The gradients of `ms_deform_attn`. Each may be skipped."},
       .results = "MsDeformAttnGradients",
       .inputs = {{"value"}, shapes, starts, locations, {"attention_weights"}, {"dy"}},
       .outputs = {gradient_port("dvalue"), gradient_port("dsampling_locations"),
                   gradient_port("dattention_weights")},
       .infer = infer_backward<check_attention>,
       .implementations = backward,
       .reference = reference::sample_points_backward,
       .make_valid = make_levels,
       .examples = {attention +
                    " dy=2x4x15 dvalue=auto dsampling_locations=auto dattention_weights=auto"}},
  };
}

Tensor ops::grid_sample(const Tensor& x, const Tensor& grid, const Output& y,
                        const GridSampleOptions& options, const Context& context) {
  return call(families::sampling, "grid_sample", {x, grid}, {y}, options, context)[0];
}

ops::GridSampleGradients ops::grid_sample_backward(const Tensor& x, const Tensor& grid,
                                                   const Tensor& dy, const Output& dx,
                                                   const Output& dgrid,
                                                   const GridSampleOptions& options,
                                                   const Context& context) {
  const std::vector<Tensor> made = call(families::sampling, "grid_sample_backward", {x, grid, dy},
                                        {dx, dgrid}, options, context);
  return {made[0], made[1]};
}

Tensor ops::ms_deform_attn(const Tensor& value, const Tensor& spatial_shapes,
                           const Tensor& level_start_index, const Tensor& sampling_locations,
                           const Tensor& attention_weights, const Output& y,
                           const Context& context) {
  return call(families::sampling, "ms_deform_attn",
              {value, spatial_shapes, level_start_index, sampling_locations, attention_weights},
              {y}, {}, context)[0];
}

ops::MsDeformAttnGradients ops::ms_deform_attn_backward(
    const Tensor& value, const Tensor& spatial_shapes, const Tensor& level_start_index,
    const Tensor& sampling_locations, const Tensor& attention_weights, const Tensor& dy,
    const Output& dvalue, const Output& dsampling_locations, const Output& dattention_weights,
    const Context& context) {
  const std::vector<Tensor> made =
      call(families::sampling, "ms_deform_attn_backward",
           {value, spatial_shapes, level_start_index, sampling_locations, attention_weights, dy},
           {dvalue, dsampling_locations, dattention_weights}, {}, context);
  return {made[0], made[1], made[2]};
}

}  // namespace gradine
