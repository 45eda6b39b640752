#include <cmath>
#include <limits>
#include <numbers>

#include "support/property.h"

namespace test {
namespace {

using enum gr::DType;
using enum gr::LossReduction;
using std::numbers::ln2;

gr::Tensor labels_of(const gr::Shape& shape, const Values& labels) {
  return tensor(shape, labels, {}, i64);
}

/// Their probabilities are 1/8, 1/8, 2/8, 4/8, and then 1/4 each.
gr::Tensor known_logits() { return tensor({2, 4}, {0, 0, ln2, 2 * ln2, 7, 7, 7, 7}); }

TEST(Softmax, HasKnownValues) {
  EXPECT_TRUE(near(gr::ops::softmax(known_logits()).values(),
                   {0.125, 0.125, 0.25, 0.5, 0.25, 0.25, 0.25, 0.25}, 1e-7));
  EXPECT_TRUE(near(gr::ops::log_softmax(known_logits()).values(),
                   {-3 * ln2, -3 * ln2, -2 * ln2, -ln2, -2 * ln2, -2 * ln2, -2 * ln2, -2 * ln2},
                   1e-6));
  EXPECT_TRUE(
      near(gr::ops::softmax(tensor({2, 2}, {0, 5, std::log(3), 5}), {}, {.axis = 0}).values(),
           {0.25, 0.5, 0.75, 0.5}, 1e-7));
}

TEST(Softmax, HasKnownGradients) {
  const gr::Tensor dy = tensor({2}, {4, 0});
  EXPECT_TRUE(
      near(gr::ops::softmax_backward(tensor({2}, {0.25, 0.75}), dy).values(), {0.75, -0.75}));
  EXPECT_TRUE(
      near(gr::ops::log_softmax_backward(tensor({2}, {-ln2, -ln2}), dy).values(), {2, -2}, 1e-6));
}

TEST(Softmax, TakesHugeAndMaskedLogits) {
  const gr::Tensor x =
      tensor({3, 3}, {3e38, 3e38, -3e38, 1e9, -kInfinity, 1e9, -1e30, -1e30, -kInfinity});
  EXPECT_TRUE(near(gr::ops::softmax(x).values(), {0.5, 0.5, 0, 0.5, 0, 0.5, 0.5, 0.5, 0}));
  EXPECT_TRUE(near(gr::ops::log_softmax(x).values(),
                   {-ln2, -ln2, -kInfinity, -ln2, -kInfinity, -ln2, -ln2, -ln2, -kInfinity}, 1e-6));
}

/// Normal logits, with `special` at every 41st element, and so in every lane and in tails.
gr::check::Case with_special(gr::check::Case what, const std::string& input, double special) {
  what.generators[input] = {
      "special", [special](std::span<double> x, const gr::Shape& shape, std::uint64_t seed) {
        gr::check::normal().fill(x, shape, seed);
        for (std::size_t i = 0; i < x.size(); i += 41) x[i] = special;
      }};
  return what;
}

TEST(Softmax, KeepsValuesThatAreNotFiniteInTheirLines) {
  for (const double special : {kNan, kInfinity, -kInfinity}) {
    for (const std::string x : {"50x19", "19x50 axis=0", "50x3", "50x1"}) {
      EXPECT_TRUE(agrees(with_special("softmax x=" + x, "x", special)));
      EXPECT_TRUE(agrees(with_special("log_softmax x=" + x, "x", special)));
    }
    for (const std::string rest :
         {"50x19", "50x10", "50x19 label_smoothing=0.1", "50x10 label_smoothing=1"}) {
      EXPECT_TRUE(agrees(with_special("cross_entropy labels=50:i64 reduction=none logits=" + rest,
                                      "logits", special)));
      EXPECT_TRUE(agrees(with_special(
          "cross_entropy_backward labels=50:i64 dloss=scalar logits=" + rest, "logits", special)));
    }
  }
}

TEST(Softmax, AgreesOnLongLinesAndManyBlocks) {
  for (const std::string x : {"2x40001", "3001x17 axis=0", "301x70", "3x20x601 axis=1", "9001x3"}) {
    EXPECT_TRUE(agrees("softmax precision=high x=" + x));
    EXPECT_TRUE(agrees("log_softmax precision=high x=" + x));
  }
  EXPECT_TRUE(agrees("cross_entropy logits=2x3x18001 labels=2x18001:i32 precision=high"));
  EXPECT_TRUE(
      agrees("cross_entropy_backward logits=700x50 labels=700:i64 dloss=700 reduction=none"));
}

TEST(Softmax, TakesEmptyTensors) {
  EXPECT_EQ(gr::ops::softmax(tensor({0, 3}, {})).shape(), (gr::Shape{0, 3}));
  EXPECT_EQ(gr::ops::log_softmax(tensor({3, 0}, {})).shape(), (gr::Shape{3, 0}));
}

TEST(Softmax, RejectsInvalidArguments) {
  EXPECT_TRUE(rejects("softmax x=scalar", {"x has shape []"}));
  EXPECT_TRUE(rejects("softmax x=3x4 axis=-3", {"axis", "-3"}));
  EXPECT_TRUE(rejects("log_softmax x=3x4:i32", {"x is i32"}));
  EXPECT_TRUE(rejects("softmax_backward y=3x4 dy=4x3", {"dy has shape [4, 3]", "[3, 4]"}));
}

TEST(Softmax, AgreesOnDrawnProblems) {
  for_all(60, [](Draw& draw) {
    gr::Shape shape = draw.dims(draw.between(1, 4), 1, 6);
    shape[draw.between(0, shape.size() - 1)] = draw.channels();
    const gr::SoftmaxOptions options{.axis = draw.between(-shape.size(), shape.size() - 1)};
    const gr::DType dtype = draw.dtype();
    const std::string op = draw.one_of({"softmax", "log_softmax"});
    const gr::Spec x = draw.spec(shape, dtype);
    EXPECT_TRUE(agrees(draw.with_outputs({op, {x}, {}, options}, dtype)));
    EXPECT_TRUE(agrees(
        draw.with_outputs({op + "_backward", {x, draw.spec(shape, dtype)}, {}, options}, dtype)));
  });
}

Values loss_of(const gr::Tensor& logits, const Values& labels,
               const gr::CrossEntropyOptions& options = {}) {
  return gr::ops::cross_entropy(logits, labels_of({std::ssize(labels)}, labels), {}, options)
      .values();
}

TEST(CrossEntropy, HasKnownValues) {
  EXPECT_TRUE(near(loss_of(known_logits(), {3, 0}, {.reduction = none}), {ln2, 2 * ln2}, 1e-6));
  EXPECT_TRUE(near(loss_of(known_logits(), {3, 0}, {.reduction = sum}), {3 * ln2}, 1e-6));
  EXPECT_TRUE(near(loss_of(known_logits(), {3, 0}), {1.5 * ln2}, 1e-6));
  // The first sample's mean loss over the classes is 9/4 bits.
  EXPECT_TRUE(near(loss_of(known_logits(), {3, 0}, {.label_smoothing = 0.4, .reduction = none}),
                   {1.5 * ln2, 2 * ln2}, 1e-6));
}

TEST(CrossEntropy, LeavesIgnoredSamplesOut) {
  EXPECT_TRUE(near(loss_of(known_logits(), {3, -100}), {ln2}, 1e-6));
  EXPECT_TRUE(near(loss_of(known_logits(), {3, 0}, {.ignore_index = 3, .reduction = none}),
                   {0, 2 * ln2}, 1e-6));
  EXPECT_TRUE(near(loss_of(known_logits(), {-100, -100}), {kNan}));
  const gr::Tensor slope = gr::ops::cross_entropy_backward(
      known_logits(), labels_of({2}, {-100, -100}), tensor({}, {1}));
  EXPECT_TRUE(near(slope.values(), Values(8, 0)));
}

TEST(CrossEntropy, OfNoSamplesIsNaNOrZero) {
  EXPECT_TRUE(near(loss_of(tensor({0, 4}, {}), {}), {kNan}));
  EXPECT_TRUE(near(loss_of(tensor({0, 40}, {}), {}, {.reduction = sum}), {0}));
  EXPECT_TRUE(agrees("cross_entropy logits=2x4x0 labels=2x0:i32 reduction=sum"));
}

TEST(CrossEntropy, ShowsDivergence) {
  EXPECT_TRUE(near(loss_of(tensor({2, 2}, {0, 0, 1, kNan}), {0, 0}), {kNan}));
  EXPECT_TRUE(near(loss_of(tensor({2, 2}, {0, 0, 1, kInfinity}), {0, 0}), {kNan}));
  EXPECT_TRUE(near(loss_of(tensor({2, 2}, {0, 0, 1, kInfinity}), {0, 1}), {kNan}));
}

TEST(CrossEntropy, TakesHugeAndMaskedLogits) {
  const gr::Tensor logits = tensor({3, 3}, {1e30, 1e30, 0, 0, -kInfinity, 0, 0, -kInfinity, 0});
  EXPECT_TRUE(near(loss_of(logits, {0, 0, 1}, {.reduction = none}), {ln2, ln2, kInfinity}, 1e-6));
  EXPECT_TRUE(near(loss_of(tensor({1, 2}, {1000, -1000}), {1}), {2000}));
}

TEST(CrossEntropy, NamesABadLabelAndTouchesNoOutput) {
  const gr::Tensor logits = random(gr::Spec({2, 4, 3}));
  const gr::Tensor loss = filled(gr::Spec({2, 3}), 7);
  const gr::Tensor dlogits = filled(logits.spec(), 7);
  const auto forward = [&] {
    gr::ops::cross_entropy(logits, labels_of({2, 3}, {0, -100, 3, 1, 4, 9}), loss,
                           {.reduction = none});
  };
  const auto backward = [&] {
    gr::ops::cross_entropy_backward(logits, labels_of({2, 3}, {0, 0, -1, 1, 1, 1}), tensor({}, {1}),
                                    dlogits);
  };
  EXPECT_TRUE(fails(forward, {"cross_entropy", "labels[1, 1] is 4", "0 to 3"}));
  EXPECT_TRUE(fails(backward, {"cross_entropy_backward", "labels[0, 2] is -1"}));
  EXPECT_TRUE(near(loss.values(), Values(6, 7)));
  EXPECT_TRUE(near(dlogits.values(), Values(24, 7)));
}

TEST(CrossEntropy, KeepsAReducedLossInF32) {
  gr::Context context;
  context.precision = gr::Precision::f16;
  const gr::Tensor logits = tensor({2, 2}, {6e4, 0, 6e4, 0}, {}, f16);
  const gr::Tensor labels = labels_of({2}, {1, 1});
  const gr::Tensor loss = gr::ops::cross_entropy(logits, labels, {}, {.reduction = sum}, context);
  EXPECT_EQ(loss.dtype(), f32);
  EXPECT_TRUE(near(loss.values(), {12e4}));
  EXPECT_EQ(gr::ops::cross_entropy(logits, labels, {}, {.reduction = none}, context).dtype(), f16);
}

TEST(CrossEntropy, ExpressionAndGradientFollowAResize) {
  const gr::Var logits = gr::input({5, 4});
  const gr::Var labels = gr::input({5}, i64);
  const gr::Var loss = gr::cross_entropy(gr::log_softmax(logits), labels);
  const gr::Var slope = gr::grad(loss, logits);
  logits.bind(known_logits());
  labels.resize({2});
  labels.write<std::int64_t>()[0] = 3;
  EXPECT_TRUE(near(values(loss), {1.5 * ln2}, 1e-6));
  EXPECT_TRUE(
      near(values(slope), {0.0625, 0.0625, 0.125, -0.25, -0.375, 0.125, 0.125, 0.125}, 1e-6));
  EXPECT_TRUE(near(values(gr::sum(gr::softmax(logits))), {2}, 1e-6));
}

TEST(CrossEntropy, RejectsInvalidArguments) {
  EXPECT_TRUE(rejects("cross_entropy logits=4 labels=scalar:i64", {"logits has shape [4]"}));
  EXPECT_TRUE(rejects("cross_entropy logits=4x0 labels=4:i64", {"logits", "one class or more"}));
  EXPECT_TRUE(rejects("cross_entropy logits=4x3 labels=4", {"labels is f32", "integer"}));
  EXPECT_TRUE(
      rejects("cross_entropy logits=4x3x5 labels=4:i64", {"labels has shape [4]", "[4, 5]"}));
  EXPECT_TRUE(
      rejects("cross_entropy logits=4x3 labels=4:i64 label_smoothing=2", {"label_smoothing is 2"}));
  EXPECT_TRUE(
      rejects("cross_entropy_backward logits=4x3 labels=4:i64 dloss=4", {"dloss has shape [4]"}));
}

TEST(CrossEntropy, AgreesOnDrawnProblems) {
  for_all(60, [](Draw& draw) {
    gr::Shape samples{draw.between(1, 20)};
    gr::Shape shape{samples[0], draw.channels() + 1};
    for (const std::int64_t extent : draw.dims(draw.between(0, 2), 1, 6)) {
      samples.push_back(extent);
      shape.push_back(extent);
    }
    const gr::CrossEntropyOptions options{.label_smoothing = draw.one_of({0.0, 0.0, 0.1, 1.0}),
                                          .ignore_index = draw.one_of({-100, 0, 255}),
                                          .reduction = draw.one_of({mean, sum, none})};
    const gr::DType dtype = draw.dtype();
    const gr::Spec logits = draw.spec(shape, dtype);
    const gr::Spec labels = draw.spec(samples, draw.one_of({i32, i64, u8}));
    const gr::Spec dloss = draw.spec(options.reduction == none ? samples : gr::Shape(), dtype);
    // In f16, the gradient of a mean over many samples would be subnormal.
    const gr::DType result = dtype == f16 && options.reduction == mean ? f32 : dtype;
    EXPECT_TRUE(agrees(draw.with_outputs({"cross_entropy", {logits, labels}, {}, options}, dtype)));
    EXPECT_TRUE(agrees(draw.with_outputs(
        {"cross_entropy_backward", {logits, labels, dloss}, {}, options}, result)));
  });
}

}  // namespace
}  // namespace test
