// Every kernel's entry point against the reference, with each option away from its default.
#include <deque>

#include "c/binding.h"

namespace test {
namespace {

/// Spreads `tensors` over the first parameters.
template <class... Parameters, class... Rest, std::size_t... kIndex>
gradine_status call_with(gradine_status (*kernel)(Parameters...), const std::deque<Handle>& tensors,
                         std::index_sequence<kIndex...> /*positions*/, const Rest&... rest) {
  return kernel(tensors.at(kIndex)..., rest..., nullptr);
}

/// `kernel` solves the problem when given its tensors, then `rest`, and then no context.
template <class... Parameters, class... Rest>
Result solves(gradine_status (*kernel)(Parameters...), const std::string& problem,
              const Rest&... rest) {
  return passed(gr::check::compare(problem, [&](auto inputs, auto outputs) {
    std::deque<Handle> tensors(inputs.begin(), inputs.end());
    for (const gr::Tensor& output : outputs) tensors.emplace_back(output);
    const std::make_index_sequence<sizeof...(Parameters) - sizeof...(Rest) - 1> positions;
    EXPECT_TRUE(succeeded(call_with(kernel, tensors, positions, rest...))) << problem;
  }));
}

constexpr gradine_mode kSet = GRADINE_OVERWRITE;
constexpr gradine_mode kAdd = GRADINE_ACCUMULATE;

/// Appends the words that several problem strings share.
struct With {
  std::string operator()(const std::string& problem) const { return problem + " " + words; }
  std::string words;
};

TEST(CKernels, Convolution) {
  const With with{"stride=2,1 padding=1,0/2,1 dilation=1,2 groups=2"};
  const Sized<gradine_conv_options> options({.stride = GRADINE_INTS(2, 1),
                                             .padding = GRADINE_INTS(1, 0),
                                             .end_padding = GRADINE_INTS(2, 1),
                                             .dilation = GRADINE_INTS(1, 2),
                                             .groups = 2});
  EXPECT_TRUE(solves(gradine_conv, with("conv x=2x4x8x9:nChw4c w=6x2x3x3 bias=6"), kSet, options));
  EXPECT_TRUE(solves(gradine_conv_backward_data,
                     with("conv_backward_data dy=2x6x5x6 w=6x2x3x3 dx+=2x4x8x9:nhwc"), kAdd,
                     options));

  const std::string weights = with("conv_backward_weights x=2x4x8x9:bf16 dy=2x6x5x6:bf16");
  const auto kernel = gradine_conv_backward_weights;
  EXPECT_TRUE(solves(kernel, weights + " dw=6x2x3x3 dbias=6", kSet, options));
  EXPECT_TRUE(solves(kernel, weights + " dw+=6x2x3x3", kAdd, options));
  EXPECT_TRUE(solves(kernel, weights + " dbias=6", kSet, options));
  EXPECT_TRUE(
      solves(kernel, weights + " dw=6x2x3x3 dbias+=6", GRADINE_ACCUMULATE_OUTPUT(1), options));
}

TEST(CKernels, NullAndZeroOptionsAreTheDefaults) {
  const std::string conv = "conv x=2x3x9:f64 w=4x3x2:f64";
  EXPECT_TRUE(solves(gradine_conv, conv, kSet, nullptr));
  EXPECT_TRUE(solves(gradine_conv, conv, kSet, Sized(gradine_conv_options{})));
  EXPECT_TRUE(solves(gradine_conv, conv + " padding=same", kSet,
                     Sized(gradine_conv_options{.same_padding = 1})));
  EXPECT_TRUE(solves(gradine_roi_align, "roi_align x=2x3x9x9 rois=4x5", kSet, nullptr));
  EXPECT_TRUE(solves(gradine_deform_roi_pool, "deform_roi_pool x=2x3x9x9 rois=4x5", kSet, nullptr));
  EXPECT_TRUE(
      solves(gradine_deform_ps_roi_pool, "deform_ps_roi_pool x=2x3x9x9 rois=4x5", kSet, nullptr));
  EXPECT_TRUE(solves(
      gradine_avg_pool, "avg_pool x=2x3x9x9 kernel=3 padding=1", kSet,
      Sized(gradine_avg_pool_options{.kernel = GRADINE_INTS(3), .padding = GRADINE_INTS(1)})));
}

TEST(CKernels, TransposedConvolution) {
  const With with{"stride=2 padding=1/0 dilation=2 groups=2 output_padding=1,0"};
  const Sized<gradine_conv_transpose_options> options({.stride = GRADINE_INTS(2),
                                                       .padding = GRADINE_INTS(1),
                                                       .end_padding = GRADINE_INTS(0),
                                                       .dilation = GRADINE_INTS(2),
                                                       .groups = 2,
                                                       .output_padding = GRADINE_INTS(1, 0)});
  EXPECT_TRUE(solves(gradine_conv_transpose, with("conv_transpose x=2x4x3x3 w=4x3x3x3 bias=6"),
                     kSet, options));
  EXPECT_TRUE(solves(gradine_conv_transpose_backward_data,
                     with("conv_transpose_backward_data dy=2x6x9x8 w=4x3x3x3 dx+=2x4x3x3"), kAdd,
                     options));
  EXPECT_TRUE(
      solves(gradine_conv_transpose_backward_weights,
             with("conv_transpose_backward_weights x=2x4x3x3 dy=2x6x9x8 dw+=4x3x3x3 dbias=6"),
             GRADINE_ACCUMULATE_OUTPUT(0), options));
}

TEST(CKernels, DeformableConvolution) {
  const With with{"x=2x4x8x8 offsets=2x18x4x4 w=6x2x3x3 stride=2 padding=1/2 dilation=2"};
  const Sized<gradine_deform_conv_options> options({.stride = GRADINE_INTS(2),
                                                    .padding = GRADINE_INTS(1),
                                                    .end_padding = GRADINE_INTS(2),
                                                    .dilation = GRADINE_INTS(2)});
  EXPECT_TRUE(
      solves(gradine_deform_conv2d, with("deform_conv2d mask=2x9x4x4 bias=6"), kSet, options));
  const std::string backward = with("deform_conv2d_backward dy=2x6x4x4");
  EXPECT_TRUE(
      solves(gradine_deform_conv2d_backward,
             backward + " mask=2x9x4x4 dx=auto doffsets+=auto dmask=auto dw+=auto dbias=auto",
             GRADINE_ACCUMULATE_OUTPUT(1) | GRADINE_ACCUMULATE_OUTPUT(3), options));
  EXPECT_TRUE(solves(gradine_deform_conv2d_backward, backward + " doffsets=auto", kSet, options));
}

TEST(CKernels, MaxPooling) {
  const With with{"kernel=3,2 stride=2 padding=1/0 dilation=1,2 round_up=true"};
  const Sized<gradine_max_pool_options> options({.kernel = GRADINE_INTS(3, 2),
                                                 .stride = GRADINE_INTS(2),
                                                 .padding = GRADINE_INTS(1),
                                                 .end_padding = GRADINE_INTS(0),
                                                 .dilation = GRADINE_INTS(1, 2),
                                                 .round_up = 1});
  EXPECT_TRUE(solves(gradine_max_pool, with("max_pool x=2x3x9x9 positions=auto"), kSet, options));
  EXPECT_TRUE(solves(gradine_max_pool_backward,
                     with("max_pool_backward x=2x3x9x9 dy=2x3x5x5 dx+=auto"), kAdd, options));
  EXPECT_TRUE(solves(gradine_max_pool_backward_saved,
                     with("max_pool_backward_saved positions=2x3x5x5:i32 dy=2x3x5x5 dx=2x3x9x9"),
                     kSet, options));
  EXPECT_TRUE(solves(
      gradine_max_pool_backward,
      "max_pool_backward x=2x3x9x9 y=2x3x2x2 dy=2x3x2x2 output_size=2 ties=all ~integers", kSet,
      Sized(gradine_max_pool_options{.output_size = GRADINE_INTS(2), .ties = GRADINE_TIES_ALL})));
}

TEST(CKernels, AveragePooling) {
  const With with{"kernel=3 stride=2 padding=1/0 round_up=true count_padding=false"};
  const Sized<gradine_avg_pool_options> options({.kernel = GRADINE_INTS(3),
                                                 .stride = GRADINE_INTS(2),
                                                 .padding = GRADINE_INTS(1),
                                                 .end_padding = GRADINE_INTS(0),
                                                 .round_up = 1,
                                                 .exclude_padding = 1});
  EXPECT_TRUE(solves(gradine_avg_pool, with("avg_pool x=2x3x9x9"), kSet, options));
  EXPECT_TRUE(solves(gradine_avg_pool_backward, with("avg_pool_backward dy=2x3x5x5 dx+=2x3x9x9"),
                     kAdd, options));
  EXPECT_TRUE(
      solves(gradine_avg_pool, "avg_pool x=2x3x9x9 output_size=2,4 divisor=5", kSet,
             Sized(gradine_avg_pool_options{.output_size = GRADINE_INTS(2, 4), .divisor = 5})));
}

TEST(CKernels, Layout) {
  EXPECT_TRUE(solves(gradine_reorder, "reorder x=2x5x3x4:nhwc:u8 y=nChw4c:f16", kSet));
  EXPECT_TRUE(solves(gradine_reorder, "reorder x=2x5 y=bool x~sparse:0.5", kSet));
  EXPECT_TRUE(solves(gradine_reorder, "reorder x=4x5:@-1,8 y+=4x5:@12,2", kAdd));
  EXPECT_TRUE(solves(gradine_reshape, "reshape x=2x5x3x4:nhwc y=10x12", kSet));
  EXPECT_TRUE(solves(gradine_permute, "permute x=2x5x3:i64 order=2,0,1", kSet,
                     Sized(gradine_permute_options{.order = GRADINE_INTS(2, 0, 1)})));
  EXPECT_TRUE(solves(gradine_broadcast, "broadcast x=5x1 y=2x5x3", kSet));
  EXPECT_TRUE(solves(gradine_sum_to, "sum_to x=2x17x3 y+=17x1", kAdd));
}

TEST(CKernels, RegionPooling) {
  const With with{"rois=4x5 output_size=2,3 spatial_scale=0.5"};
  const Sized<gradine_roi_pool_options> options(
      {.output_size = GRADINE_INTS(2, 3), .spatial_scale = 0.5});
  EXPECT_TRUE(solves(gradine_roi_pool, with("roi_pool x=2x6x9x9 argmax=auto"), kSet, options));
  EXPECT_TRUE(solves(gradine_roi_pool_backward,
                     with("roi_pool_backward dy=4x6x2x3 argmax=4x6x2x3:i32 dx+=2x6x9x9"), kAdd,
                     options));
  EXPECT_TRUE(solves(gradine_ps_roi_pool, with("ps_roi_pool x=2x12x9x9"), kSet, options));
  EXPECT_TRUE(solves(gradine_ps_roi_pool_backward,
                     with("ps_roi_pool_backward dy=4x2x2x3 dx+=2x12x9x9"), kAdd, options));
}

TEST(CKernels, RegionAlignment) {
  const With with{"rois=4x5 output_size=2 spatial_scale=0.5 sampling_ratio=3"};
  const Sized<gradine_roi_align_options> plain(
      {.output_size = GRADINE_INTS(2), .spatial_scale = 0.5, .sampling_ratio = 3, .aligned = 1});
  EXPECT_TRUE(solves(gradine_roi_align, with("roi_align x=2x6x9x9 aligned=true"), kSet, plain));
  EXPECT_TRUE(solves(gradine_roi_align_backward,
                     with("roi_align_backward dy=4x6x2x2 dx+=2x6x9x9 aligned=true"), kAdd, plain));

  const Sized<gradine_ps_roi_align_options> sensitive(
      {.output_size = GRADINE_INTS(2), .spatial_scale = 0.5, .sampling_ratio = 3});
  EXPECT_TRUE(solves(gradine_ps_roi_align, with("ps_roi_align x=2x8x9x9"), kSet, sensitive));
  EXPECT_TRUE(solves(gradine_ps_roi_align_backward,
                     with("ps_roi_align_backward dy=4x2x2x2 dx+=2x8x9x9"), kAdd, sensitive));
}

TEST(CKernels, DeformableRegions) {
  const With with{
      "x=2x6x9x9 rois=4x5 offsets=4x2x3x3 output_size=3 spatial_scale=0.5 sampling_ratio=2 "
      "gamma=0.2"};
  const Sized<gradine_deform_roi_pool_options> options(
      {.output_size = GRADINE_INTS(3), .spatial_scale = 0.5, .sampling_ratio = 2, .gamma = 0.2});
  EXPECT_TRUE(solves(gradine_deform_roi_pool, with("deform_roi_pool"), kSet, options));
  const std::string backward = with("deform_roi_pool_backward dy=4x6x3x3");
  const auto kernel = gradine_deform_roi_pool_backward;
  EXPECT_TRUE(solves(kernel, backward + " dx+=auto doffsets+=auto", kAdd, options));
  EXPECT_TRUE(solves(kernel, backward + " doffsets=auto", kSet, options));
}

TEST(CKernels, DeformablePositionSensitiveRegions) {
  const With with{
      "x=2x8x9x9 rois=4x5 offsets=4x2x3x3 output_size=4 spatial_scale=0.5 group_size=2 "
      "part_size=3 sample_per_part=2 trans_std=0.2"};
  const Sized<gradine_deform_ps_roi_pool_options> options({.output_size = GRADINE_INTS(4),
                                                           .spatial_scale = 0.5,
                                                           .group_size = 2,
                                                           .part_size = 3,
                                                           .sample_per_part = 2,
                                                           .trans_std = 0.2});
  EXPECT_TRUE(
      solves(gradine_deform_ps_roi_pool, with("deform_ps_roi_pool count=auto"), kSet, options));
  const std::string backward = with("deform_ps_roi_pool_backward dy=4x2x4x4");
  const auto kernel = gradine_deform_ps_roi_pool_backward;
  EXPECT_TRUE(solves(kernel, backward + " count=4x2x4x4 dx=auto doffsets=auto", kSet, options));
  EXPECT_TRUE(solves(kernel, backward + " dx+=auto", kAdd, options));
}

TEST(CKernels, Suppression) {
  EXPECT_TRUE(solves(gradine_nms, "nms boxes=90x4 scores=90 iou_threshold=0",
                     Sized(gradine_nms_options{})));
  EXPECT_TRUE(solves(gradine_batched_nms,
                     "batched_nms boxes=90x4 scores=90 classes=90:i32 keep=i32 iou_threshold=0.2",
                     Sized(gradine_nms_options{.iou_threshold = 0.2})));
}

}  // namespace
}  // namespace test
