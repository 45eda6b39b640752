// The region operators' calls, expressions and refusals.
#include "roi_problems.h"

namespace test::regions {
namespace {

TEST(Roi, TurnsANaNOffsetIntoNaNAndAHugeOneIntoZero) {
  for (const char* problem : {"deform_roi_pool output_size=1 sampling_ratio=2",
                              "deform_ps_roi_pool output_size=1 sample_per_part=2"}) {
    for (const char* implementation : {"", "reference"}) {
      const Values rois{0, 1, 1, 3, 3, 0, 1, 1, 3, 3, 0, 1, 1, 3, 3, 0, 1, 1, 3, 3, 0, 1, 1, 1, 1};
      const Tensors in{
          {"x", filled(gr::Spec({1, 1, 5, 5}), 2)},
          {"rois", boxes(rois)},
          {"offsets", tensor({5, 2, 1, 1}, {0, 0, NAN, 0, 1e30, NAN, 0, -3e38, INFINITY, 0})}};
      const Tensors results = run(Pooling(problem), in, {}, implementation);
      EXPECT_TRUE(near(results.at("y").values(), {2, NAN, NAN, 0, 0}, 1e-6)) << problem;
      EXPECT_TRUE(
          near(results.at("doffsets").values(), {0, 0, NAN, NAN, NAN, NAN, 0, 0, 0, 0}, 1e-6))
          << problem;
    }
  }
}

TEST(Roi, CountsSamplesExactlyAtSixteenBits) {
  const gr::Tensor x = filled(gr::Spec({1, 1, 9, 9}, gr::DType::bf16), 1);
  const auto pooled = gr::ops::deform_ps_roi_pool(x, boxes({0, 1, 1, 6, 6}), {}, {}, gr::make(),
                                                  {.output_size = 1, .sample_per_part = 17});
  EXPECT_TRUE(near(pooled.count.values(), {17 * 17}));
}

TEST(Roi, RejectsInvalidArguments) {
  const std::string align = "roi_align x=2x8x5x5 rois=3x5 ";
  EXPECT_TRUE(rejects("roi_align x=8x5x5 rois=3x5", {"x has shape [8, 5, 5]"}));
  EXPECT_TRUE(rejects("roi_align x=2x8x5x5 rois=3x4", {"rois has shape [3, 4]", "5]"}));
  EXPECT_TRUE(rejects("roi_align x=2x8x5x5 rois=3x5:i32", {"rois is i32"}));
  EXPECT_TRUE(rejects(align + "output_size=0", {"output_size"}));
  EXPECT_TRUE(rejects(align + "output_size=1,100000", {"output_size is [1, 100000]"}));
  EXPECT_TRUE(rejects(align + "output_size=2,2,2", {"output_size"}));
  EXPECT_TRUE(rejects(align + "spatial_scale=0", {"spatial_scale is 0"}));
  EXPECT_TRUE(rejects(align + "spatial_scale=1e300", {"spatial_scale", "finite"}));
  EXPECT_TRUE(rejects(align + "sampling_ratio=100000", {"sampling_ratio is 100000"}));
  EXPECT_TRUE(rejects(align + "y=3x8x7x6", {"y has shape [3, 8, 7, 6]"}));
  EXPECT_TRUE(rejects("roi_align_backward dy=3x8x7x7 rois=3x5", {"shape of dx"}));
  EXPECT_TRUE(rejects("roi_align_backward dy=3x8x7x7 rois=4x5 dx=2x8x5x5", {"dy has shape"}));
  EXPECT_TRUE(rejects("roi_pool x=2x8x5x5 rois=3x5 argmax=u8", {"argmax is u8"}));
  EXPECT_TRUE(rejects("ps_roi_pool x=2x8x5x5 rois=3x5 output_size=3", {"8 channels", "3 x 3"}));
  EXPECT_TRUE(rejects("deform_roi_pool x=2x8x5x5 rois=3x5 offsets=3x2x7x6",
                      {"offsets has shape", "[3, 2, 7, 7]"}));
  EXPECT_TRUE(rejects("deform_roi_pool x=2x8x5x5 rois=3x5 gamma=nan", {"gamma is nan"}));

  const std::string deform = "deform_ps_roi_pool x=2x8x5x5 rois=3x5 ";
  EXPECT_TRUE(rejects(deform + "group_size=0", {"group_size is 0"}));
  EXPECT_TRUE(rejects(deform + "group_size=3", {"8 channels"}));
  EXPECT_TRUE(rejects(deform + "part_size=-1", {"part_size is -1"}));
  EXPECT_TRUE(rejects(deform + "sample_per_part=0", {"sample_per_part is 0"}));
  EXPECT_TRUE(rejects(deform + "trans_std=inf", {"trans_std is inf"}));
  EXPECT_TRUE(rejects(deform + "offsets=2x2x7x7", {"offsets has shape", "[3, 2, 7, 7]"}));
  EXPECT_TRUE(rejects(deform + "offsets=3x2x7x7 part_size=2", {"[3, 2, 2, 2]"}));
  EXPECT_TRUE(rejects(deform + "offsets=3x3x7x7", {"2 * classes"}));
  EXPECT_TRUE(rejects(deform + "offsets=3x6x7x7", {"3 classes", "8 channels"}));
  const std::string backward = "deform_ps_roi_pool_backward dy=3x8x7x7 x=2x8x5x5 rois=3x5 ";
  EXPECT_TRUE(rejects(backward + "count=3x1x7x7 dx=auto", {"count has shape"}));
  EXPECT_TRUE(rejects(backward + "doffsets=auto", {"doffsets was asked for"}));
  EXPECT_TRUE(fails<gr::Unsupported>(
      [] { gr::Plan(gr::check::Case("roi_pool x=1x1x65536x65536 rois=1x5").problem); },
      {"pixels"}));
}

TEST(Roi, HasExpressionsThatMatchTheKernelsAfterAResize) {
  const gr::Var x = gr::parameter(random(gr::Spec({2, 8, 6, 7})));
  const gr::Var rois = gr::input({1, 5});
  const gr::Var offsets = gr::input({1, 2, 2, 2});
  const std::array ys{gr::roi_align(x, rois, {.output_size = 2}),
                      gr::roi_pool(x, rois, {.output_size = 2}),
                      gr::ps_roi_align(x, rois, {.output_size = 2}),
                      gr::ps_roi_pool(x, rois, {.output_size = 2}),
                      gr::deform_roi_pool(x, rois, offsets, {.output_size = 2}),
                      gr::deform_ps_roi_pool(x, rois, offsets, {.output_size = 2})};
  std::vector<gr::Var> dxs;
  dxs.reserve(ys.size());
  for (const gr::Var& y : ys) dxs.push_back(gr::grad(gr::sum(y), x));

  for (const int64_t count : {3, 0, 5}) {
    rois.resize({count, 5});
    offsets.resize({count, 2, 2, 2});
    gr::check::boxes(2, 6, 7).fill(rois.write<double>(), {count, 5}, count);
    gr::check::normal().fill(offsets.write<double>(), {}, count);
    const Tensors in{{"x", x.storage()}, {"rois", rois.storage()}, {"offsets", offsets.storage()}};
    for (std::size_t i = 0; i < ys.size(); ++i) {
      const Tensors expected = run(Pooling(words(kOperators[i], " output_size=2")), in);
      EXPECT_TRUE(near(values(ys[i]), expected.at("y").values())) << kOperators[i];
      EXPECT_TRUE(near(values(dxs[i]), expected.at("dx").values())) << kOperators[i];
    }
  }
}

TEST(Roi, HasKernelCallsThatMatchTheirProblems) {
  const gr::Tensor x = random(gr::Spec({1, 49, 9, 9}));
  const gr::Tensor rois = boxes({0, 1.2, 0.7, 7.4, 8.1});
  const gr::Tensor offsets = random(gr::Spec({1, 2, 7, 7}));
  const auto expect = [&](const char* op, const gr::Tensor& y, const auto& backward) {
    const Tensors expected = run(Pooling(op), {{"x", x}, {"rois", rois}, {"offsets", offsets}});
    EXPECT_TRUE(near(y.values(), expected.at("y").values())) << op;
    EXPECT_TRUE(near(backward(filled(y, 1)).values(), expected.at("dx").values())) << op;
  };
  namespace ops = gr::ops;
  expect("roi_align", ops::roi_align(x, rois),
         [&](const gr::Tensor& dy) { return ops::roi_align_backward(dy, rois, x.shape()); });
  expect("ps_roi_align", ops::ps_roi_align(x, rois),
         [&](const gr::Tensor& dy) { return ops::ps_roi_align_backward(dy, rois, x.shape()); });
  expect("ps_roi_pool", ops::ps_roi_pool(x, rois),
         [&](const gr::Tensor& dy) { return ops::ps_roi_pool_backward(dy, rois, x.shape()); });
  const auto pooled = ops::roi_pool(x, rois, {}, gr::make());
  expect("roi_pool", pooled.y, [&](const gr::Tensor& dy) {
    return ops::roi_pool_backward(dy, rois, pooled.argmax, x.shape());
  });
  expect("deform_roi_pool", ops::deform_roi_pool(x, rois, offsets), [&](const gr::Tensor& dy) {
    return ops::deform_roi_pool_backward(dy, x, rois, offsets, gr::make(), {}).dx;
  });
}

TEST(SlowRoi, ReachesElementsBeyond32Bits) {
  const gr::Spec far({2, 1, 2, 2}, DType::f16, {(int64_t{1} << 31) + 8, 4, 2, 1});
  const gr::Tensor x = gr::ops::reorder(tensor({2, 1, 2, 2}, ramp(8)), far);
  const gr::Tensor rois = boxes({1, 0, 0, 1, 1});
  const gr::Tensor y = gr::ops::roi_align(x, rois, {}, {.output_size = 1});
  EXPECT_TRUE(near(y.values(), {5.5}));
  gr::ops::roi_align_backward(y, rois, x, {.output_size = 1});
  EXPECT_TRUE(near(x.values(), {0, 0, 0, 0, 1.375, 1.375, 1.375, 1.375}));
}

}  // namespace
}  // namespace test::regions
