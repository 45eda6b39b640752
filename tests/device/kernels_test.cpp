// The paths of the GPU's engines and algorithms that the operators' own tests do not reach.
#include "device/device_fixture.h"

namespace test {
namespace {

class GpuKernels : public OnDevice {
 protected:
  static void expect_all_agree(std::initializer_list<const char*> problems) {
    for (const char* const problem : problems) EXPECT_TRUE(agrees(problem));
  }

  static std::string first_choice(const char* problem) {
    const gr::check::Case what(problem);
    for (const auto& [name, declined] :
         gr::implementations(what.problem, {.precision = what.precision, .device = device()})) {
      if (declined.empty()) return name.substr(0, name.find(':'));
    }
    return "";
  }

  /// What takes a dense convolution that nothing is wrong with.
  static std::string library() { return device() == gr::Device::cuda ? "cudnn" : "columns"; }
};

TEST_F(GpuKernels, MultipliesInTf32OnlyAtFast) {
  for (const std::string problem :
       {"matmul a=128x256 b=256x128", "conv x=2x64x8x8:nhwc w=64x64x1x1"}) {
    const gr::check::Report fast =
        gr::check::compare(problem + " precision=fast", {.device = device()});
    EXPECT_TRUE(passed(fast));
    EXPECT_EQ(fast.error > 1e-5, device() == gr::Device::cuda);
    EXPECT_LT(gr::check::compare(problem, {.device = device()}).error, 1e-5);
  }
}

TEST_F(GpuKernels, CopiesTilesOfEveryShape) {
  expect_all_agree({"reorder x=2x3x40x50 y=nhwc exact=true", "reorder x=2x3x40x50:nhwc y=nchw",
                    "reorder x=1x70x9x11:f16 y=nhwc", "reorder x=2x19x9x11:f64 y=nChw8c",
                    "reorder x=2x19x9x11:nChw16c y+=nchw",
                    "reorder x=5000:u8 y=i64 x~uniform:0,255", "permute x=500x2x2 order=0,2,1",
                    "permute x=3x2x3x2x3x2x3x2 order=7,0,6,1,5,2,4,3"});
}

TEST_F(GpuKernels, PermutesInTilesOfSeveralAxes) {
  expect_all_agree({"permute x=67x131 order=1,0", "permute x=40x37x3x3:f16 order=2,3,1,0",
                    "permute x=3x5x4x3x7x6:u8 order=5,3,1,4,0,2",
                    "permute x=2x9x2x2x7x7:f64 order=0,1,4,2,5,3",
                    "permute x=3x37x6x24 order=0,2,1,3", "permute x=5x6x8:bf16 order=1,0,2"});
}

/// Past 2048 tiles, a block takes several.
TEST_F(GpuKernels, PermutesSeveralTilesInABlock) {
  const gr::Tensor x = on_host(random(gr::Spec({1501, 1499}, gr::DType::f64)));
  const gr::Tensor there = gr::ops::reorder(x, on_device(x));
  EXPECT_TRUE(gr::ops::permute(there, {}, {{1, 0}}).values() ==
              gr::ops::permute(x, {}, {{1, 0}}).values());
}

TEST_F(GpuKernels, ReducesAlongAndAcrossMemoryInOneOrTwoPasses) {
  expect_all_agree({"sum x=30000", "sum x=3000x40 axes=0", "max x=9000x3 axes=0",
                    "max x=2x20000 axes=1", "mean x=40x3x700:f16 axes=0,2", "sum x=700x3 axes=1",
                    "sum x=90x5x90x3 axes=0,2 y+=auto"});
}

TEST_F(GpuKernels, PoolsMoreChannelsBinsAndBoxesThanAWarpTakesAtOnce) {
  expect_all_agree(
      {"roi_align_backward dy=3x261x2x2 rois=3x5 dx=1x261x3x4 output_size=2",
       "roi_align_backward dy=70x2x7x7 rois=70x5 dx=2x2x5x6 output_size=7 sampling_ratio=2",
       "deform_roi_pool_backward dy=2x133x1x2 x=1x133x4x4 rois=2x5 offsets=2x2x1x2 doffsets=auto "
       "output_size=1,2",
       "deform_conv2d_backward x=1x133x3x3 offsets=1x8x2x2 w=1x133x2x2 dy=1x1x2x2 dx=auto "
       "doffsets=auto"});
}

TEST_F(GpuKernels, PoolsOneChannelAClassFromPlanesThatFitInSharedMemory) {
  expect_all_agree({"ps_roi_align x=2x6x17x19 rois=300x5 output_size=2,3 sampling_ratio=2",
                    "ps_roi_pool x=3x6x9x7:nhwc:f16 rois=9x5 output_size=3,2 y=f16",
                    "ps_roi_align x=1x4x64x128 rois=5x5 output_size=2",
                    "ps_roi_align x=1x4x64x129 rois=5x5 output_size=2",
                    "ps_roi_pool x=1x4x65x64:f64 rois=5x5:f64 output_size=2"});
  EXPECT_TRUE(
      agrees("deform_ps_roi_pool x=2x27x8x9 rois=7x5 offsets=7x6x2x2 count=auto output_size=3 "
             "group_size=3 sample_per_part=2"));
}

TEST_F(GpuKernels, GathersRegionGradientsByPixelsAndByTiles) {
  expect_all_agree(
      {"roi_align_backward dy=70x64x7x7 rois=70x5 dx=2x64x3x4 output_size=7 sampling_ratio=2",
       "roi_pool_backward dy=40x65x2x2 rois=40x5 argmax=40x65x2x2:i32 dx=1x65x3x4 output_size=2",
       // Several tiles down, with each number of channels in the last float4.
       "ps_roi_align_backward dy=90x1x2x2 rois=90x5 dx=2x4x40x37 output_size=2 sampling_ratio=2",
       "ps_roi_align_backward dy=40x6x2x2 rois=40x5 dx=1x24x19x23:f16 output_size=2",
       "ps_roi_pool_backward dy=40x7x2x2 rois=40x5 dx+=1x28x19x23:nhwc output_size=2",
       // Rows that are longer than a tile, and bins of many samples.
       "roi_align_backward dy=9x5x1x3:f64 rois=9x5 dx=1x5x3x203:f64 output_size=1,3"});
  EXPECT_TRUE(agrees(
      "deform_ps_roi_pool_backward dy=40x42x4x4 x=1x168x13x14 rois=40x5 offsets=40x4x4x4 dx=auto "
      "doffsets=auto output_size=4 group_size=2 sample_per_part=2 trans_std=0.1"));
}

TEST_F(GpuKernels, LeavesToOurKernelsWhatCudnnCannotDoRight) {
  EXPECT_EQ(first_choice("conv x=2x8x9x9 w=8x8x3x3 stride=2 padding=1/0"), library());
  EXPECT_EQ(first_choice("conv x=2x8x9x9:nChw8c w=8x8x3x3:OIhw8i8o"), library());
  EXPECT_EQ(first_choice("conv x=2x8x9x9 w=8x1x3x3 groups=8"), "depthwise");
  EXPECT_EQ(first_choice("conv x=4x8x9000x9000 w=8x8x1x1"), "columns");
  EXPECT_EQ(
      first_choice("conv_backward_weights x=1x8x96x96 dy=1x8x96x96 dw=8x8x1x1 precision=high"),
      "columns");
}

TEST_F(GpuKernels, GivesF32WeightGradientsOf16BitDataWithoutAnIm2colMatrix) {
  const char* const window =
      "conv_backward_weights x=2x8x9x9:nhwc:bf16 dy=2x8x7x7:nhwc:bf16 dw=8x8x3x3 precision=bf16";
  const char* const pointwise =
      "conv_backward_weights x=2x8x40x40:nhwc:f16 dy=2x6x40x40:nhwc:f16 dw=6x4x1x1 groups=2";
  EXPECT_EQ(first_choice(window), library());
  expect_all_agree({window, pointwise});
  // The product reads x where it lies: more images need no more scratch.
  const auto scratch = [](std::int64_t images) {
    const gr::Spec data = on_device(gr::Spec({images, 8, 8, 8}, gr::DType::bf16, "nhwc"));
    const gr::Spec dw = on_device(gr::Spec({8, 8, 1, 1}));
    return gr::Plan({"conv_backward_weights", {data, data}, {dw}}).scratch_bytes();
  };
  // Our own GEMM splits K sooner than cuBLAS, and keeps the partial sums.
  EXPECT_LE(scratch(32) - scratch(2), device() == gr::Device::cuda ? 0 : 2048);
}

/// Sums of positive terms show best that tensor cores truncate.
TEST_F(GpuKernels, CutsSumsOnTensorCoresToStayWithinTheBound) {
  expect_all_agree({"matmul a=4x50176:f16 b=50176x4:f16 y=f32",
                    "matmul a=4x50176:bf16 b=50176x4:bf16 y=f32 a~uniform:0,1 b~uniform:0,1",
                    "matmul a=2x4x5000:f16 b=5000x4:f16 y=f32 precision=high a~uniform:0,1 "
                    "b~uniform:0,1",
                    "matmul a=4x400000 b=400000x4 precision=fast a~uniform:0,1 b~uniform:0,1"});
  const char* const images =
      "conv_backward_weights x=23x2x34x34:f16 dy=23x2x32x32:f16 dw=2x2x3x3 x~uniform:0,1 "
      "dy~uniform:0,1";
  EXPECT_EQ(first_choice(images), library());
  expect_all_agree({images,
                    "conv_backward_weights x=5x3x64x64:nhwc dy=5x2x64x64:nhwc dw+=2x3x3x3 "
                    "padding=1 precision=high"});
}

/// The host run's stand-in for cuDNN takes these when they are planned, and refuses to run them.
TEST_F(GpuKernels, ComputesWhatCudnnRefusesAtRunTime) {
  for (const std::string pass : {"conv x=2x4x9x8:nhwc w=6x2x2x2 bias=6",
                                 "conv_backward_data dy=2x6x8x7 w=6x2x2x2 dx=2x4x9x8",
                                 "conv_backward_weights x=2x4x9x8:f16 dy=2x6x8x7:f16 dw=6x2x2x2"}) {
    const std::string problem = pass + " dilation=3 padding=1 groups=2";
    EXPECT_EQ(first_choice(problem.c_str()), library());
    EXPECT_TRUE(agrees(problem));
  }
  EXPECT_TRUE(agrees("conv x=2x3x9 w=4x3x2 dilation=3"));
}

TEST_F(GpuKernels, RoundsF32WeightsOnlyWhenThePrecisionAsks) {
  expect_all_agree({"conv x=2x8x6x6:nhwc:f16 w=8x8x3x3 bias=8 precision=f16",
                    "conv_backward_data dy=2x8x4x4:bf16 w=8x8x3x3 dx=2x8x6x6:bf16 precision=bf16",
                    "linear x=2x9x30:f16 w=7x30 bias=7 precision=f16",
                    "linear x=9x30:f16 w=7x30 y=f32 precision=f16"});
  const gr::Tensor x = tensor({1, 2}, {1, -1}, {}, gr::DType::f16);
  const gr::Tensor w = tensor({1, 2}, {1 + 0x1p-12, 1});
  EXPECT_TRUE(near(gr::ops::linear(x, w, {}, {}).values(), {0x1p-12}));
  EXPECT_TRUE(near(gr::ops::linear(x, w, {}, {}, {.precision = gr::Precision::f16}).values(), {0}));
}

TEST_F(GpuKernels, CutsLongProductsToStayWithinTheBound) {
  expect_all_agree({"matmul a=4x400001 b=400001x4 precision=high"});
}

TEST_F(GpuKernels, ReachesElementsBeyond32Bits) {
  constexpr std::int64_t kSide = 46400;
  const gr::Tensor row = random(gr::Spec({kSide}, gr::DType::bf16));
  const gr::Tensor square = gr::ops::broadcast(row, gr::Shape{kSide, kSide});
  const gr::Tensor turned = gr::ops::permute(square, {}, {{1, 0}});
  gr::ops::neg(turned, turned);
  Values maxima = gr::ops::max(turned, {}, {.axes = 1}).values();
  for (double& value : maxima) value = -value;
  EXPECT_TRUE(near(maxima, row.values()));
}

/// The column matrix has just over 2²⁵ elements, and so two stretches that meet within an image.
/// The reference would take minutes, so the CPU's kernels stand in for it.
TEST_F(GpuKernels, WalksTheIm2colMatrixInChunks) {
  const auto gradients = [](gr::Device where) {
    const gr::Scope scope({.device = where});
    const auto leaf = [](const gr::Shape& shape) {
      return gr::parameter(on_host(random(gr::Spec(shape, gr::DType::f64), shape.product())));
    };
    const gr::Var x = leaf({3, 128, 42, 43});
    const gr::Var w = leaf({1, 128, 7, 7});
    const gr::Var offsets = leaf({3, 98, 42, 43});
    const gr::Var y = gr::deform_conv2d(x, offsets, {}, w, {}, {.padding = 3});
    std::vector<Values> all{values(y)};
    for (const gr::Var& slope : gr::grad(y, {x, w, offsets}, leaf(y.shape()))) {
      all.push_back(values(slope));
    }
    return all;
  };
  const std::vector<Values> got = gradients(device());
  const std::vector<Values> expected = gradients(gr::Device::cpu);
  for (std::size_t i = 0; i < got.size(); ++i) EXPECT_TRUE(near(got[i], expected[i], 1e-9)) << i;
}

}  // namespace
}  // namespace test
