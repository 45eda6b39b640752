// The paths of the GPU's engines and algorithms that the operators' own tests do not reach.
#include "cuda/device_fixture.h"

namespace test {
namespace {

class CudaKernels : public OnDevice {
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
};

TEST_F(CudaKernels, MultipliesInTf32OnlyAtFast) {
  for (const std::string problem :
       {"matmul a=128x256 b=256x128", "conv x=2x64x8x8:nhwc w=64x64x1x1"}) {
    const gr::check::Report fast =
        gr::check::compare(problem + " precision=fast", {.device = device()});
    EXPECT_TRUE(passed(fast));
    EXPECT_GT(fast.error, 1e-5);
    EXPECT_LT(gr::check::compare(problem, {.device = device()}).error, 1e-5);
  }
}

TEST_F(CudaKernels, CopiesTilesOfEveryShape) {
  expect_all_agree({"reorder x=2x3x40x50 y=nhwc exact=true", "reorder x=2x3x40x50:nhwc y=nchw",
                    "reorder x=1x70x9x11:f16 y=nhwc", "reorder x=2x19x9x11:f64 y=nChw8c",
                    "reorder x=2x19x9x11:nChw16c y+=nchw",
                    "reorder x=5000:u8 y=i64 x~uniform:0,255", "permute x=500x2x2 order=0,2,1",
                    "permute x=3x2x3x2x3x2x3x2 order=7,0,6,1,5,2,4,3"});
}

TEST_F(CudaKernels, ReducesAlongAndAcrossMemoryInOneOrTwoPasses) {
  expect_all_agree({"sum x=30000", "sum x=3000x40 axes=0", "max x=9000x3 axes=0",
                    "max x=2x20000 axes=1", "mean x=40x3x700:f16 axes=0,2", "sum x=700x3 axes=1",
                    "sum x=90x5x90x3 axes=0,2 y+=auto"});
}

TEST_F(CudaKernels, PoolsMoreChannelsBinsAndBoxesThanAWarpTakesAtOnce) {
  expect_all_agree(
      {"roi_align_backward dy=3x261x2x2 rois=3x5 dx=1x261x3x4 output_size=2",
       "roi_align_backward dy=70x2x7x7 rois=70x5 dx=2x2x5x6 output_size=7 sampling_ratio=2",
       "deform_roi_pool_backward dy=2x133x1x2 x=1x133x4x4 rois=2x5 offsets=2x2x1x2 doffsets=auto "
       "output_size=1,2",
       "deform_conv2d_backward x=1x133x3x3 offsets=1x8x2x2 w=1x133x2x2 dy=1x1x2x2 dx=auto "
       "doffsets=auto"});
}

TEST_F(CudaKernels, LeavesToOurKernelsWhatCudnnCannotDoRight) {
  EXPECT_EQ(first_choice("conv x=2x8x9x9 w=8x8x3x3 stride=2 padding=1/0"), "cudnn");
  EXPECT_EQ(first_choice("conv x=2x8x9x9:nChw8c w=8x8x3x3:OIhw8i8o"), "cudnn");
  EXPECT_EQ(first_choice("conv x=2x8x9x9 w=8x1x3x3 groups=8"), "depthwise");
  EXPECT_EQ(first_choice("conv x=4x8x9000x9000 w=8x8x1x1"), "columns");
  EXPECT_EQ(first_choice("conv_backward_weights x=2x8x9x9:f16 dy=2x8x9x9:f16 dw=8x8x1x1"),
            "columns");
  EXPECT_EQ(
      first_choice("conv_backward_weights x=9x8x64x64 dy=9x8x64x64 dw=8x8x1x1 precision=high"),
      "columns");
}

TEST_F(CudaKernels, RoundsF32WeightsOnlyWhenThePrecisionAsks) {
  expect_all_agree({"conv x=2x8x6x6:nhwc:f16 w=8x8x3x3 bias=8 precision=f16",
                    "conv_backward_data dy=2x8x4x4:bf16 w=8x8x3x3 dx=2x8x6x6:bf16 precision=bf16",
                    "linear x=2x9x30:f16 w=7x30 bias=7 precision=f16",
                    "linear x=9x30:f16 w=7x30 y=f32 precision=f16"});
  const gr::Tensor x = tensor({1, 2}, {1, -1}, {}, gr::DType::f16);
  const gr::Tensor w = tensor({1, 2}, {1 + 0x1p-12, 1});
  EXPECT_TRUE(near(gr::ops::linear(x, w, {}, {}).values(), {0x1p-12}));
  EXPECT_TRUE(near(gr::ops::linear(x, w, {}, {}, {.precision = gr::Precision::f16}).values(), {0}));
}

TEST_F(CudaKernels, CutsLongProductsToStayWithinTheBound) {
  expect_all_agree({"matmul a=4x400001 b=400001x4 precision=high"});
}

TEST_F(CudaKernels, ReachesElementsBeyond32Bits) {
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
TEST_F(CudaKernels, WalksTheIm2colMatrixInChunks) {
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
