#include "support/property.h"

namespace test {
namespace {

gr::Var box_list(const Values& corners) {
  return gr::parameter(tensor({std::ssize(corners) / 4, 4}, corners));
}

TEST(Boxes, GiveTheKnownAnswers) {
  const gr::Var a = box_list({0, 0, 2, 2});
  const gr::Var b = box_list({0, 0, 2, 2, 1, 1, 3, 3, 3, 0, 4, 2});
  EXPECT_TRUE(near(values(gr::box_iou(a, b)), {1, 1.0 / 7, 0}, 1e-7));
  EXPECT_TRUE(near(values(gr::generalized_box_iou(b, a)), {1, 1.0 / 7 - 2.0 / 9, -0.25}, 1e-7));
  const gr::Var apart = gr::generalized_box_iou_loss(a, box_list({3, 0, 4, 2}));
  EXPECT_TRUE(near(values(apart), {1.25}, 1e-6));
  EXPECT_TRUE(near(values(gr::grad(apart, a)), {0.0625, 0.0625, -0.25, -0.0625}, 1e-6));
  // At a tie, each box gets half of the gradient, so a perfect match has none.
  EXPECT_TRUE(near(values(gr::grad(gr::generalized_box_iou_loss(a, gr::detach(a)), a)),
                   {0, 0, 0, 0}, 1e-6));
}

TEST(Boxes, ThatAreEmptyMeetNothing) {
  // A point, a line, and a box that is inside out, whose signed area would be positive.
  const gr::Var empty = box_list({1, 1, 1, 1, 1, 0, 1, 2, 2, 2, 0, 0});
  const gr::Var whole = box_list({0, 0, 2, 2});
  EXPECT_EQ(values(gr::box_iou(empty, empty)), Values(9, 0));
  EXPECT_EQ(values(gr::grad(gr::sum(gr::box_iou(empty, empty)), empty)), Values(12, 0));
  EXPECT_EQ(values(gr::generalized_box_iou(empty, whole)), Values(3, 0));
  EXPECT_EQ(
      values(gr::generalized_box_iou(box_list({0, 0, 0, 0}), box_list({0, 0, 0, 0, 1, 1, 1, 1}))),
      Values({0, -1}));
  const gr::Var loss = gr::generalized_box_iou_loss(empty, empty, {.epsilon = 0});
  EXPECT_EQ(values(loss), Values(3, 1));
  EXPECT_EQ(values(gr::grad(gr::sum(loss), empty)), Values(12, 0));
}

TEST(Boxes, MayBeNone) {
  const gr::Var none = box_list({});
  const gr::Var one = box_list({0, 0, 1, 1});
  EXPECT_EQ(gr::box_iou(one, none).shape(), gr::Shape({1, 0}));
  EXPECT_EQ(values(gr::grad(gr::sum(gr::box_iou(one, none)), one)), Values(4, 0));
  EXPECT_EQ(values(gr::generalized_box_iou_loss(none, none, {gr::LossReduction::mean})), Values{0});
}

TEST(Boxes, KeepANanToTheirOwnResults) {
  for (int coordinate = 0; coordinate < 4; ++coordinate) {
    Values corners{0, 0, 1, 1, 0, 0, 1, 1};
    corners[coordinate] = kNan;
    const gr::Var both = box_list(corners);
    EXPECT_TRUE(near(values(gr::box_iou(both, both)), {kNan, kNan, kNan, 1}));
    EXPECT_TRUE(near(values(gr::generalized_box_iou(both, both)), {kNan, kNan, kNan, 1}));
  }
}

TEST(Boxes, RejectInvalidArguments) {
  EXPECT_TRUE(rejects("box_iou a=3x5 b=2x4", {"a has shape [3, 5], expected [..., boxes, 4]"}));
  EXPECT_TRUE(rejects("box_iou a=3x4 b=4", {"b has shape [4]"}));
  EXPECT_TRUE(rejects("box_iou a=2x3x4 b=3x3x4", {"do not broadcast"}));
  EXPECT_TRUE(rejects("box_iou_backward a=3x4 b=2x4 dy=2x3", {"dy has shape [2, 3]"}));
  EXPECT_TRUE(rejects("generalized_box_iou_loss a=3x4 b=1x4", {"expected that of a"}));
  EXPECT_TRUE(rejects("generalized_box_iou_loss a=4 b=4 epsilon=-1", {"epsilon is -1"}));
}

TEST(Boxes, AgreeWithTheReference) {
  for_all(40, [](Draw& draw) {
    const gr::DType dtype = draw.dtype();
    const auto some = [&](int rank) {
      gr::Shape shape = gr::Dims::filled(rank - 2, draw.one_of({1, 3}));
      shape.push_back(draw.between(draw.one_in(10) ? 0 : 4, 20));
      shape.push_back(4);
      return draw.spec(shape, dtype);
    };
    gr::Problem problem{draw.one_of({"box_iou", "generalized_box_iou", "generalized_box_iou_loss"}),
                        {some(draw.between(2, 4)), some(draw.between(2, 3))}};
    if (problem.op.ends_with("loss")) {
      problem.inputs[1] = draw.spec(problem.inputs[0].shape(), dtype);
      problem.options = gr::BoxLossOptions{static_cast<gr::LossReduction>(draw.between(0, 2)),
                                           draw.one_of({0.0, 0.1})};
    }
    EXPECT_TRUE(agrees(draw.with_outputs(problem, dtype)));

    problem.inputs.push_back(draw.spec(gr::Plan(problem).outputs()[0].shape(), dtype));
    problem.op += "_backward";
    problem.outputs = {draw.one_in(2) ? gr::make() : gr::Output(), gr::make()};
    EXPECT_TRUE(agrees(draw.with_outputs(problem, dtype)));
  });
}

}  // namespace
}  // namespace test
