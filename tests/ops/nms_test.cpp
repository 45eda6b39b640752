#include <cmath>

#include "support/property.h"

namespace test {
namespace {

/// Three squares of side 10, each 2 right of the last. Neighbours overlap by 8/12, the outer two
/// by 6/14.
gr::Tensor chain() { return tensor({3, 4}, {0, 0, 10, 10, 2, 0, 12, 10, 4, 0, 14, 10}); }

Values kept(const gr::Tensor& boxes, const Values& scores, double threshold) {
  return gr::ops::nms(boxes, tensor({std::ssize(scores)}, scores), {threshold}).values();
}

TEST(Nms, OnlyKeptBoxesSuppress) {
  EXPECT_EQ(kept(chain(), {3, 2, 1}, 0.5), (Values{0, 2}));
  EXPECT_EQ(kept(chain(), {2, 3, 1}, 0.5), (Values{1}));
  EXPECT_EQ(kept(chain(), {3, 2, 1}, 0.4), (Values{0}));
  EXPECT_EQ(kept(chain(), {1, 3, 2}, 0.7), (Values{1, 2, 0}));
}

TEST(Nms, VisitsNanFirstAndTiesByIndex) {
  EXPECT_EQ(kept(chain(), {1, 1, 1}, 0.5), (Values{0, 2}));
  EXPECT_EQ(kept(chain(), {-0.0, 0, -INFINITY}, 1), (Values{0, 1, 2}));
  EXPECT_EQ(kept(chain(), {INFINITY, NAN, NAN}, 1), (Values{1, 2, 0}));
}

TEST(Nms, AnOverlapEqualToTheThresholdSurvives) {
  const gr::Tensor halves = tensor({2, 4}, {0, 0, 2, 2, 0, 0, 2, 1});
  EXPECT_EQ(kept(halves, {2, 1}, 0.5), (Values{0, 1}));
  EXPECT_EQ(kept(halves, {2, 1}, 0.5 - 1e-12), (Values{0}));
  EXPECT_EQ(kept(halves, {2, 1}, 1e300), (Values{0, 1}));
}

TEST(Nms, EmptyInvertedAndHugeBoxesAreKept) {
  const gr::Tensor boxes = tensor({6, 4}, {1, 1, 1,    1,    1, 1, 1, 1, 5, 5, 0, 0, 5, 5, 0, 0,  //
                                           0, 0, 1e30, 1e30, 0, 0, 5, 5});
  EXPECT_EQ(kept(boxes, {6, 5, 4, 3, 2, 1}, 0.1), ramp(6));
}

TEST(Nms, NoBoxesGiveNoIndices) {
  const gr::Tensor keep = gr::ops::nms(tensor({0, 4}, {}), tensor({0}, {}));
  EXPECT_EQ(keep.spec(), on_device(gr::Spec({0}, gr::DType::i64)));
  EXPECT_TRUE(agrees("batched_nms boxes=0x4 scores=0 classes=0:i32"));
}

TEST(Nms, ClassesDoNotMeetAndMergeByScore) {
  const gr::Tensor classes = tensor({3}, {7, -1e15, -1e15}, {}, gr::DType::i64);
  EXPECT_EQ(gr::ops::batched_nms(chain(), tensor({3}, {3, 2, 1}), classes).values(),
            (Values{0, 1}));
}

TEST(Nms, ACoordinateThatIsNotFiniteNamesItsRow) {
  for (const double bad : {NAN, INFINITY}) {
    const gr::Tensor boxes = tensor({2, 4}, {0, 0, 1, 1, 0, bad, 1, 1});
    EXPECT_TRUE(fails([&] { kept(boxes, {1, 2}, 0.5); }, {"nms", "row 1", "finite"}));
  }
}

TEST(Nms, RejectsBadArguments) {
  EXPECT_TRUE(rejects("nms boxes=3x5 scores=3", {"boxes", "[3, 5]", "[R, 4]"}));
  EXPECT_TRUE(rejects("nms boxes=3x4 scores=4", {"scores", "[3]"}));
  EXPECT_TRUE(rejects("nms boxes=3x4 scores=3 iou_threshold=nan", {"iou_threshold"}));
  EXPECT_TRUE(rejects("nms boxes=3x4 scores=3 keep=u8", {"keep", "u8"}));
  EXPECT_TRUE(rejects("batched_nms boxes=3x4 scores=3 classes=2:i64", {"classes", "[3]"}));
  EXPECT_TRUE(rejects("batched_nms boxes=3x4 scores=3 classes=3", {"classes", "integer"}));
}

TEST(Nms, AgreesWithTheReferenceOnDrawnProblems) {
  for_all(30, [](Draw& draw) {
    const std::int64_t count = draw.one_in(5) ? draw.between(500, 1200) : draw.between(1, 80);
    const gr::DType dtype = draw.dtype();
    gr::Problem problem{"nms",
                        {draw.spec({count, 4}, dtype), draw.spec({count}, dtype)},
                        {},
                        gr::NmsOptions{draw.one_of({0.0, 0.3, 0.5, 0.7})}};
    if (draw.one_in(2)) {
      problem.op = "batched_nms";
      problem.inputs.push_back(draw.spec({count}, draw.one_of({gr::DType::i32, gr::DType::i64})));
    }
    gr::check::Case what = draw.with_outputs(problem, dtype);
    if (draw.one_in(2)) what.generators["scores"] = gr::check::small_integers();
    EXPECT_TRUE(agrees(what));
  });
}

TEST(Nms, ExpressionPadsWithMinusOneAndFollowsAResize) {
  const gr::Var boxes = gr::input({1, 4});
  const gr::Var scores = gr::input({1});
  const gr::Survivors survivors = gr::nms(boxes, scores);
  boxes.bind(chain());
  scores.bind(tensor({3}, {1, 2, 3}));
  EXPECT_EQ(values(survivors.keep), (Values{2, 0, -1}));
  EXPECT_EQ(values(survivors.count), (Values{2}));

  const gr::Var classes = gr::constant(tensor({3}, {0, 1, 0}, {}, gr::DType::i32));
  EXPECT_EQ(values(gr::batched_nms(boxes, scores, classes).keep), (Values{2, 1, 0}));
}

}  // namespace
}  // namespace test
