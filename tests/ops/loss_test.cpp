#include <cmath>
#include <limits>

#include "support/property.h"

namespace test {
namespace {

using gr::LossReduction;

constexpr gr::LossOptions kNone{.reduction = LossReduction::none};

struct Pair {
  Pair(const Values& predictions, const Values& targets)
      : prediction(gr::parameter(tensor({std::ssize(targets)}, predictions, {}, gr::DType::f64))),
        target(gr::parameter(tensor({std::ssize(targets)}, targets, {}, gr::DType::f64))) {}

  void expect(const gr::Var& loss, const Values& y, const Values& dprediction,
              const Values& dtarget) const {
    EXPECT_TRUE(near(values(loss), y, 1e-10));
    EXPECT_TRUE(near(values(gr::grad(gr::sum(loss), prediction)), dprediction, 1e-10));
    EXPECT_TRUE(near(values(gr::grad(gr::sum(loss), target)), dtarget, 1e-10));
  }

  gr::Var prediction;
  gr::Var target;
};

TEST(Loss, MseHasEachReduction) {
  const Pair pair({1, 5}, {2, 2});
  const auto mse = [&](LossReduction reduction) {
    return gr::mse_loss(pair.prediction, pair.target, {reduction});
  };
  pair.expect(mse(LossReduction::none), {1, 9}, {-2, 6}, {2, -6});
  pair.expect(mse(LossReduction::sum), {10}, {-2, 6}, {2, -6});
  pair.expect(mse(LossReduction::mean), {5}, {-1, 3}, {1, -3});
}

TEST(Loss, SmoothL1IsQuadraticBelowBeta) {
  const Pair pair({0, 1, -2, 5}, {0, 0, 0, 1});
  const auto smooth = [&](double beta) {
    return gr::smooth_l1_loss(pair.prediction, pair.target, {LossReduction::none, beta});
  };
  pair.expect(smooth(2), {0, 0.25, 1, 3}, {0, 0.5, -1, 1}, {0, -0.5, 1, -1});
  pair.expect(smooth(0), {0, 1, 2, 4}, {0, 1, -1, 1}, {0, -1, 1, -1});
}

TEST(Loss, BinaryCrossEntropyIsBoundedAtCertainty) {
  const Pair pair({0, 1, 0, 1, 0.25}, {0, 1, 1, 0, 0.5});
  pair.expect(gr::binary_cross_entropy(pair.prediction, pair.target, kNone),
              {0, 0, 100, 100, -std::log(0.25 * 0.75) / 2}, {0, 0, -1e12, 1e12, -4.0 / 3},
              {kInfinity, -kInfinity, kInfinity, -kInfinity, std::log(3)});
}

TEST(Loss, LargeLogitsNeitherOverflowNorCancel) {
  const Pair pair({0, 1000, -1000, 2}, {0, 0, 1, 0.25});
  pair.expect(gr::binary_cross_entropy_with_logits(pair.prediction, pair.target, kNone),
              {std::log(2), 1000, 1000, 1.62692801104}, {0.5, 1, -1, 0.63079707798},
              {0, -1000, 1000, -2});
  const gr::Tensor sure =
      gr::ops::binary_cross_entropy_with_logits(tensor({1}, {40}), tensor({1}, {1}));
  EXPECT_TRUE(near(sure.values(), {std::exp(-40)}, 1e-6 * std::exp(-40)));
}

TEST(Loss, AReducedLossIsF32AtSixteenBits) {
  const gr::Context half{.precision = gr::Precision::f16};
  const gr::Spec spec({1000}, gr::DType::f16);
  const auto mse = [&](LossReduction reduction) {
    return gr::ops::mse_loss(filled(spec, 10), filled(spec, 0), {}, {reduction}, half);
  };
  EXPECT_EQ(mse(LossReduction::sum).spec(), on_device(gr::Spec(gr::Shape())));
  EXPECT_TRUE(near(mse(LossReduction::sum).values(), {100000}));
  EXPECT_EQ(mse(LossReduction::none).spec(), on_device(spec));
}

TEST(Loss, OfNothingIsZeroOrNan) {
  const gr::Tensor empty = tensor({0, 4}, {});
  EXPECT_TRUE(near(gr::ops::smooth_l1_loss(empty, empty, {}, {LossReduction::sum}).values(), {0}));
  EXPECT_TRUE(std::isnan(gr::ops::binary_cross_entropy(empty, empty).values()[0]));
}

TEST(Loss, TheMeanFollowsAResize) {
  const gr::Var x = gr::input({2});
  const gr::Var slope = gr::grad(gr::mse_loss(x, gr::detach(x) - 1), x);
  x.resize({8});
  x.write<float>();
  EXPECT_TRUE(near(values(slope), Values(8, 0.25)));
}

TEST(Loss, RejectsInvalidArguments) {
  EXPECT_TRUE(
      rejects("mse_loss prediction=4x1 target=4", {"target has shape [4], expected [4, 1]"}));
  EXPECT_TRUE(rejects("mse_loss prediction=4 target=4:i64", {"target is i64"}));
  EXPECT_TRUE(rejects("mse_loss_backward prediction=4 target=4 dy=4", {"dy has shape [4]"}));
  EXPECT_TRUE(rejects("smooth_l1_loss prediction=4 target=4 beta=-1", {"beta is -1"}));
  const gr::Tensor x = tensor({1}, {0});
  EXPECT_TRUE(fails([&] { gr::ops::mse_loss(x, x, {}, {LossReduction{3}}); }, {"reduction is 3"}));
}

TEST(Loss, ProbabilitiesOutOfRangeLeaveTheOutputUntouched) {
  const gr::Tensor good = tensor({2}, {0.5, 0.5});
  const gr::Tensor y = filled(good, 7);
  EXPECT_TRUE(fails([&] { gr::ops::binary_cross_entropy(tensor({2}, {0, 1.5}), good, y, kNone); },
                    {"binary_cross_entropy", "prediction holds 1.5", "0 to 1"}));
  EXPECT_TRUE(fails([&] { gr::ops::binary_cross_entropy(good, tensor({2}, {0, -1}), y, kNone); },
                    {"target holds -1"}));
  EXPECT_TRUE(near(y.values(), {7, 7}));
}

TEST(Loss, AgreesWithTheReference) {
  for_all(80, [](Draw& draw) {
    const auto reduction = static_cast<LossReduction>(draw.between(0, 2));
    const gr::Shape shape = draw.dims(draw.between(0, 4), draw.one_in(10) ? 0 : 1, 7);
    gr::Problem problem{draw.one_of({"mse_loss", "smooth_l1_loss", "binary_cross_entropy",
                                     "binary_cross_entropy_with_logits"}),
                        {draw.spec(shape, draw.dtype()), draw.spec(shape, draw.dtype())},
                        {},
                        gr::LossOptions{reduction}};
    if (problem.op == "smooth_l1_loss") {
      problem.options = gr::SmoothL1Options{reduction, draw.one_of({0.0, 1.0 / 9, 1.0})};
    }
    EXPECT_TRUE(agrees(draw.with_outputs(problem, draw.dtype())));

    problem.inputs.push_back(draw.spec(gr::Plan(problem).outputs()[0].shape(), draw.dtype()));
    problem.op += "_backward";
    problem.outputs = {gr::make(), draw.one_in(2) ? gr::make() : gr::Output()};
    EXPECT_TRUE(agrees(draw.with_outputs(problem, draw.dtype())));
  });
}

}  // namespace
}  // namespace test
