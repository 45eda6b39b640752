// What only a GPU's kernels for pooling and resizing do. Their other tests are the CPU's.
#include "device/device_fixture.h"

// Problem strings read best as sums.
// NOLINTBEGIN(performance-inefficient-string-concatenation)
namespace test {
namespace {

using GpuPool = OnDevice;
using GpuResize = OnDevice;

TEST_F(GpuPool, SharesLargeWindowsAmongLanes) {
  for (const std::string layout : {"", ":nhwc"}) {
    const std::string x = " x=2x5x23x41" + layout;
    for (const char* const window :
         {" output_size=1", " output_size=2,3", " kernel=20,2", " kernel=9 stride=3 padding=2"}) {
      EXPECT_TRUE(agrees("max_pool positions=auto x~integers" + x + window));
      EXPECT_TRUE(agrees("avg_pool" + x + window));
    }
    const std::string dy = " dy=2x5x23x41" + layout + " kernel=7 stride=1 padding=3";
    EXPECT_TRUE(agrees("max_pool_backward x~integers" + x + dy));
    EXPECT_TRUE(agrees("max_pool_backward x~integers ties=all" + x + dy));
    EXPECT_TRUE(agrees("avg_pool_backward count_padding=false dx=2x5x23x41" + layout + dy));
  }
}

TEST_F(GpuPool, BundlesAnyNumberOfChannels) {
  for (const int channels : {2, 4, 15, 16, 17, 20, 36, 47, 64, 132}) {
    for (const char* const rest : {"x5", "x5:nwc", "x5:nwc:f16", "x5:nwc:f64"}) {
      const std::string shape = "3x" + std::to_string(channels) + rest;
      const std::string window = " kernel=3 stride=1 padding=1 x=" + shape;
      EXPECT_TRUE(agrees("max_pool positions=auto" + window));
      EXPECT_TRUE(agrees("max_pool_backward dy=" + shape + window));
    }
  }
}

TEST_F(GpuPool, GivesTheLastNanOfAWindowThatLanesShare) {
  Values pixels(300, -kInfinity);
  const auto position = [&] {
    return gr::ops::max_pool(tensor({1, 1, 300}, pixels), {}, gr::make(), {.output_size = 1})
        .positions.values();
  };
  EXPECT_EQ(position(), Values{0});
  pixels[70] = pixels[131] = kInfinity;
  EXPECT_EQ(position(), Values{70});
  pixels[63] = pixels[193] = kNan;
  EXPECT_EQ(position(), Values{193});
}

TEST_F(GpuPool, ReadsBothLayoutsAsTheyLie) {
  for (const char* const layout : {"nchw", "nhwc"}) {
    const gr::Spec x = on_device(gr::Spec({8, 64, 56, 56}, gr::DType::f16, layout));
    const gr::Plan plan({"max_pool", {x}, {{}, gr::make()}, gr::MaxPoolOptions{.kernel = 2}});
    EXPECT_LT(plan.scratch_bytes(), 4096) << layout;
  }
}

TEST_F(GpuHostRun, PoolsSlidingWindowsInOneLaunch) {
  const gr::Context context{.stream = host_run_stream()};
  const gr::Tensor x = random(gr::Spec({1, 3, 9, 9}));
  const gr::AvgPoolOptions window{.kernel = 3, .stride = 2, .padding = 1};
  host_run_stream()->kernels = 0;
  gr::ops::max_pool(x, {}, gr::make(), {.kernel = 3, .stride = 2, .padding = 1}, context);
  gr::ops::avg_pool_backward(gr::ops::avg_pool(x, {}, window, context), x.shape(), window, context);
  EXPECT_EQ(host_run_stream()->kernels, 3);
}

TEST_F(GpuPool, ReachesElementsBeyond32Bits) {
  constexpr std::int64_t kBatch = (1 << 15) + 1;
  for (const char* const layout : {"ncw", "nwc"}) {
    const gr::Tensor x = random(gr::Spec({kBatch, 64, 2}, gr::DType::bf16, layout));
    const gr::Tensor stretched = gr::ops::resize(x, {}, {.size = 1024});
    EXPECT_TRUE(near(gr::ops::max_pool(stretched, {}, {}, {.kernel = 512}).y.values(), x.values()));
  }
}

TEST_F(GpuResize, SharesTheManyOutputsOfAnInputAmongLanes) {
  for (const std::string layout : {"", ":nhwc"}) {
    EXPECT_TRUE(
        agrees("resize_backward mode=linear dy=2x5x31x45" + layout + " dx=2x5x3x4" + layout));
  }
}

}  // namespace
}  // namespace test
// NOLINTEND(performance-inefficient-string-concatenation)
