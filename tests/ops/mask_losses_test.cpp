// The losses of detectors and segmenters: focal, Dice, and cross-entropy with class weights.
#include <cmath>

#include "support/property.h"

namespace test::masks {
namespace {

using gr::LossReduction;

gr::Var given(const gr::Shape& shape, const Values& all) {
  return gr::parameter(tensor(shape, all));
}

/// Checks the problem, and then its backward one with these outputs.
void expect_agreement(Draw& draw, gr::Problem problem, gr::DType dtype,
                      std::vector<gr::Output> dxs) {
  EXPECT_TRUE(agrees(draw.with_outputs(problem, dtype)));
  const gr::Spec dy = draw.spec(gr::Plan(problem).outputs()[0].shape(), dtype);
  problem.inputs.insert(problem.inputs.begin() + 2, dy);
  problem.op += "_backward";
  problem.outputs = std::move(dxs);
  EXPECT_TRUE(agrees(draw.with_outputs(problem, dtype)));
}

TEST(FocalLoss, GivesTheKnownAnswers) {
  const gr::Var logits = given({2}, {0, 0});
  const gr::Var target = given({2}, {1, 0});
  const double entropy = std::log(2);
  EXPECT_TRUE(
      near(values(gr::sigmoid_focal_loss(logits, target)), {entropy / 16, 3 * entropy / 16}, 1e-7));
  EXPECT_TRUE(near(values(gr::sigmoid_focal_loss(logits, target, {.alpha = -1, .gamma = 0})),
                   {entropy, entropy}, 1e-7));
  const gr::Var none = given({0}, {});
  EXPECT_EQ(values(gr::sigmoid_focal_loss(none, none, {LossReduction::mean})), Values{0});
}

TEST(FocalLoss, HasFiniteGradientsAtHugeLogits) {
  const gr::Var logits = given({4}, {0x1p127, -0x1p127, 0x1p127, -200});
  const gr::Var target = given({4}, {1, 0, 0, 1});
  for (const double gamma : {0.0, 0.5, 2.0}) {
    const gr::Var loss = gr::sigmoid_focal_loss(logits, target, {.alpha = -1, .gamma = gamma});
    EXPECT_EQ(values(loss), Values({0, 0, 0x1p127, 200}));
    EXPECT_EQ(values(gr::grad(gr::sum(loss), logits)), Values({0, 0, 1, -1}));
  }
}

TEST(DiceLoss, GivesTheKnownAnswers) {
  const gr::Var p = given({3, 2}, {1, 0.5, 1, 0, 0, 0});
  const gr::Var t = given({3, 2}, {1, 0, 0, 1, 0, 0});
  EXPECT_TRUE(
      near(values(gr::dice_loss(p, t, {LossReduction::none})), {1.0 / 7, 2.0 / 3, 0}, 1e-6));
  EXPECT_TRUE(near(values(gr::dice_loss(p, t, {.axes = {0, 1}})), {5.0 / 11}, 1e-6));
  // The last mask is empty, and so is its prediction.
  const gr::Var bare = gr::dice_loss(p, t, {.reduction = LossReduction::sum, .smoothing = 0});
  EXPECT_TRUE(near(values(bare), {1.2}, 1e-6));
  EXPECT_TRUE(near(values(gr::grad(bare, p)), {-0.48, 0.32, 0, -1, 0, 0}, 1e-6));
  const gr::Var none = given({0, 5}, {});
  EXPECT_EQ(values(gr::dice_loss(none, none)), Values{0});
}

TEST(MaskLosses, RefuseLogitsForProbabilities) {
  const gr::Tensor y = tensor({}, {7});
  EXPECT_TRUE(fails([&] { gr::ops::dice_loss(tensor({1, 1}, {-2}), tensor({1, 1}, {1}), y); },
                    {"dice_loss", "prediction holds -2"}));
  EXPECT_EQ(y.values(), Values{7});
}

TEST(ClassWeights, ScaleEachPixelAndTheMean) {
  const gr::Var logits = given({1, 2, 3}, {0, 0, kNan, 0, 0, kNan});
  const gr::Var labels = gr::constant(tensor({1, 3}, {0, 1, 255}, {}, gr::DType::u8));
  const auto loss = [&](const Values& weight, LossReduction reduction) {
    return gr::cross_entropy(logits, labels, given({2}, weight),
                             {.ignore_index = 255, .reduction = reduction});
  };
  const double entropy = std::log(2);
  EXPECT_TRUE(near(values(loss({1, 3}, LossReduction::none)), {entropy, 3 * entropy, 0}, 1e-6));
  EXPECT_TRUE(near(values(loss({1, 3}, LossReduction::mean)), {entropy}, 1e-6));
  EXPECT_TRUE(near(values(gr::grad(loss({1, 3}, LossReduction::mean), logits)),
                   {-0.125, 0.375, 0, 0.125, -0.375, 0}, 1e-6));
  EXPECT_TRUE(near(values(loss({0, 0}, LossReduction::mean)), {kNan}));
  EXPECT_EQ(values(gr::grad(loss({0, 0}, LossReduction::mean), logits)), Values(6, 0));
}

TEST(ClassWeights, OfZeroHideAnImpossibleClass) {
  const gr::Var logits = given({2, 2}, {0, -kInfinity, 0, -kInfinity});
  const gr::Var labels = gr::constant(tensor({2}, {0, 1}, {}, gr::DType::i64));
  EXPECT_EQ(values(gr::cross_entropy(logits, labels, given({2}, {1, 0}), {.label_smoothing = 0.1})),
            Values{0});
}

TEST(MaskLosses, RejectInvalidArguments) {
  EXPECT_TRUE(rejects("sigmoid_focal_loss prediction=4 target=4 alpha=2", {"alpha is 2"}));
  EXPECT_TRUE(rejects("sigmoid_focal_loss prediction=4 target=4 alpha=nan", {"alpha is nan"}));
  EXPECT_TRUE(rejects("sigmoid_focal_loss prediction=4 target=4 gamma=-1", {"gamma is -1"}));
  EXPECT_TRUE(rejects("dice_loss prediction=4 target=4", {"2 or more, or the option axes"}));
  EXPECT_TRUE(rejects("dice_loss prediction=2x4 target=2x1", {"target has shape [2, 1]"}));
  EXPECT_TRUE(rejects("dice_loss prediction=2x4 target=2x4 smoothing=-1", {"smoothing is -1"}));
  EXPECT_TRUE(rejects("cross_entropy logits=2x4 labels=2:i64 weight=2", {"weight has shape [2]"}));
}

TEST(MaskLosses, AgreeWithTheReference) {
  for_all(20, [](Draw& draw) {
    const auto reduction = static_cast<LossReduction>(draw.between(0, 2));
    const gr::DType dtype = draw.dtype();
    gr::Shape shape = draw.dims(draw.between(2, 4), draw.one_in(10) ? 0 : 1, 7);
    const std::vector inputs{draw.spec(shape, dtype), draw.spec(shape, dtype)};
    const std::vector both{gr::make(), gr::make()};
    const gr::FocalLossOptions focal{reduction, draw.one_of({-1.0, 0.25}),
                                     draw.one_of({0.0, 0.5, 2.0})};
    expect_agreement(draw, {"sigmoid_focal_loss", inputs, {}, focal}, dtype, both);
    const gr::DiceLossOptions dice{reduction, draw.one_of<gr::Ints>({{}, -1, {1, 0}}),
                                   draw.one_of({0.0, 1.0})};
    expect_agreement(draw, {"dice_loss", inputs, {}, dice}, dtype, both);

    shape[1] = draw.channels() + 1;
    gr::Shape samples{shape[0]};
    for (int axis = 2; axis < shape.size(); ++axis) samples.push_back(shape[axis]);
    const std::vector weighted{draw.spec(shape, dtype), draw.spec(samples, gr::DType::i32),
                               draw.spec({shape[1]}, draw.dtype())};
    const gr::CrossEntropyOptions entropy{draw.one_of({0.0, 0.1, 1.0}), -100, reduction};
    expect_agreement(draw, {"cross_entropy", weighted, {}, entropy}, dtype, {});
  });
}

}  // namespace
}  // namespace test::masks
