#include "roi_problems.h"
#include "support/property.h"

namespace test::regions {
namespace {

/// What holds for all six. With two bins a side, 8 channels suit them all.
class EveryPooling : public testing::TestWithParam<const char*> {
 protected:
  static Pooling pooling(const std::string& more = "") {
    return Pooling(words(GetParam(), " output_size=2 ", more));
  }

  static Tensors inputs(const gr::Shape& x, const Values& rois, DType dtype = DType::f32) {
    return {{"x", random(gr::Spec(x, dtype))},
            {"rois", boxes(rois, dtype)},
            {"offsets", random(gr::Spec({std::ssize(rois) / 5, 2, 2, 2}, dtype), 1)}};
  }

  static Values drawn_boxes(int64_t count, const gr::Shape& x) {
    Values rois(5 * count);
    gr::check::boxes(static_cast<int>(x[0]), x[2], x[3]).fill(rois, {count, 5}, 0);
    return rois;
  }

  static void expect_same(const Tensors& got, const Tensors& expected, double tolerance = 0) {
    for (const auto& [name, values] : expected) {
      if (values) EXPECT_TRUE(near(got.at(name).values(), values.values(), tolerance)) << name;
    }
  }

  /// Random options, in x of a random shape. Sets the spec of the offsets.
  static Pooling draw_pooling(Draw& draw, int64_t count, gr::Shape& x, gr::Shape& offsets) {
    const std::string_view op = GetParam();
    const gr::Dims bins = draw.dims(2, 1, 4);
    std::string options = words(op, " output_size=", bins[0], ",", bins[1],
                                " spatial_scale=", draw.one_of({1.0, 0.0625, 1.5}));
    x = {draw.between(1, 3), draw.channels(), draw.between(1, draw.one_of({6, 50})),
         draw.between(1, draw.one_of({6, 50}))};
    offsets = {count, 2, bins[0], bins[1]};
    if (op.starts_with("ps")) x[1] = draw.between(1, draw.one_of({3, 35})) * bins.product();
    if (op.ends_with("align") || op == "deform_roi_pool")
      options += words(" sampling_ratio=", draw.one_of({0, 0, 1, 2, 3, 20}));
    if (op == "roi_align" && draw.one_in(2)) options += " aligned=true";
    if (op == "deform_ps_roi_pool") {
      const gr::Dims sizes = draw.dims(4, 1, 3);
      x[1] = draw.between(1, draw.one_of({3, 35})) * sizes[0] * sizes[1] * sizes[1];
      offsets = {count, 2 * sizes[0], sizes[2], sizes[2]};
      options += words(" group_size=", sizes[1], " sample_per_part=", sizes[3], " trans_std=0.2");
    }
    return Pooling(options);
  }
};

TEST_P(EveryPooling, AgreesWithTheReferenceInAnyLayoutAndType) {
  for_all(20, [](Draw& draw) {
    const int64_t count = draw.between(0, 7);
    gr::Shape x;
    gr::Shape offsets;
    const Pooling drawn = draw_pooling(draw, count, x, offsets);
    const DType dtype = draw.dtype();
    const auto specs = drawn.forward_inputs(
        draw.spec(x, dtype), draw.spec({count, 5}, draw.one_of({dtype, DType::f32})),
        draw.one_in(5) ? gr::Spec() : draw.spec(offsets, dtype));
    EXPECT_TRUE(agrees(draw.with_outputs(drawn.forward(specs), dtype)));

    const gr::Shape y = gr::Plan(drawn.forward(specs)).outputs()[0].shape();
    gr::Spec saved =
        draw.spec(y, drawn.deformable() ? dtype : draw.one_of({DType::i32, DType::i64}));
    if (drawn.deformable() && draw.one_in(2)) saved = {};
    gr::Problem backward = drawn.backward(specs, draw.spec(y, dtype), saved);
    if (drawn.deformable() && draw.one_in(3)) backward.outputs[draw.between(0, 1)] = {};
    EXPECT_TRUE(agrees(draw.with_outputs(
        backward, draw.one_of({dtype, dtype == DType::f64 ? dtype : DType::f32}))));
  });
}

TEST_P(EveryPooling, HasGradientsThatAgreeWithFiniteDifferences) {
  for_all(3, [](Draw& draw) {
    gr::Shape x;
    gr::Shape offsets;
    const Pooling drawn = draw_pooling(draw, 3, x, offsets);
    x[2] = std::min<int64_t>(x[2], 8);
    x[3] = std::min<int64_t>(x[3], 7);
    EXPECT_TRUE(differentiates(
        drawn.forward(drawn.forward_inputs(gr::Spec(x), gr::Spec({3, 5}), gr::Spec(offsets)))));
  });
}

TEST_P(EveryPooling, GivesTheSameBitsWhenThreadsOutnumberTheSlabs) {
  const gr::Shape x{1, 32, 45, 50};
  Tensors in = inputs(x, drawn_boxes(600, x));
  const Tensors alone = run(pooling(), in, {.threads = 1});
  for (const int threads : {2, 3, 16}) expect_same(run(pooling(), in, {.threads = threads}), alone);
}

TEST_P(EveryPooling, KeepsItsPrecisionWhenManyBoxesMeet) {
  const Tensors one = inputs({1, 4, 3, 3}, {0, 0.1, 0.2, 1.7, 1.9});
  constexpr int64_t kBoxes = 20000;
  const auto repeated = [&](const gr::Tensor& row) {
    gr::Shape shape = row.shape();
    shape[0] = kBoxes;
    return gr::ops::broadcast(row, shape);
  };
  const Tensors many{{"x", one.at("x")},
                     {"rois", repeated(one.at("rois"))},
                     {"offsets", repeated(one.at("offsets"))}};
  Values dx = run(pooling(), many).at("dx").values();
  for (double& value : dx) value /= kBoxes;
  EXPECT_TRUE(near(dx, run(pooling(), one).at("dx").values(), 1e-5));
}

TEST_P(EveryPooling, TakesNoBoxesAndNoPixels) {
  const Tensors no_boxes = run(pooling(), inputs({2, 8, 3, 3}, {}));
  EXPECT_EQ(no_boxes.at("y").count(), 0);
  EXPECT_TRUE(near(no_boxes.at("dx").values(), Values(144, 0)));
  EXPECT_EQ(run(pooling(), inputs({0, 8, 3, 3}, {})).at("dx").count(), 0);

  for (const gr::Shape& x : {gr::Shape{1, 8, 0, 3}, {1, 8, 3, 0}, {1, 0, 3, 3}}) {
    const Tensors results = run(pooling(), inputs(x, {0, 0, 0, 2, 2}));
    for (const auto& [name, result] : results) {
      if (result && name != "count")
        EXPECT_TRUE(near(result.values(), Values(result.count(), 0))) << name;
    }
  }
}

TEST_P(EveryPooling, GivesFiniteResultsForOddBoxes) {
  const Values rois{0, 2,     2,     2,     2,     // Empty.
                    0, 5,     4,     1,     0,     // Inverted.
                    0, 40,    -60,   50,    -50,   // Outside.
                    0, -3e38, -3e38, 3e38,  3e38,  // Wider than an f32.
                    0, -1e30, 1,     1e30,  3,     0, 1,     1,    1e30, 1e30,
                    0, 1e30,  1e30,  -1e30, -1e30, 0, -4000, -300, 5000, 700};
  for (const DType dtype : {DType::f32, DType::f64}) {
    Tensors in = inputs({1, 4, 6, 7}, rois, dtype);
    in["offsets"] = filled(in["offsets"], 0);
    const Tensors results = run(pooling("spatial_scale=1.5"), in);
    Tensors expected = run(pooling("spatial_scale=1.5"), in, {}, "reference");
    expected.erase("doffsets");  // It grows with the box.
    expect_same(results, expected, 1e-5);
    for (const auto& [name, result] : results) {
      if (!result) continue;
      for (const double value : result.values()) ASSERT_TRUE(std::isfinite(value)) << name;
    }
    const Values y = results.at("y").values();
    const int64_t row = std::ssize(y) / 8;
    EXPECT_TRUE(near({y.begin() + 2 * row, y.begin() + 3 * row}, Values(row, 0)));
  }
}

TEST_P(EveryPooling, NamesTheRowOfABadBoxAndTouchesNoOutput) {
  const std::vector<std::pair<Values, std::string>> faults{
      {{2, 0, 0, 1, 1}, "image 2"},      {{-1, 0, 0, 1, 1}, "image -1"},
      {{0.5, 0, 0, 1, 1}, "image 0.5"},  {{1e30, 0, 0, 1, 1}, "[0, 2)"},
      {{NAN, 0, 0, 1, 1}, "image nan"},  {{0, NAN, 0, 1, 1}, "finite"},
      {{0, 0, 0, 1, INFINITY}, "finite"}};
  for (const auto& [row, message] : faults) {
    Values rois{0, 0, 0, 1, 1};
    rois.insert(rois.end(), row.begin(), row.end());
    Tensors in = inputs({2, 8, 3, 3}, rois);
    const auto arguments = pooling().forward_inputs(in["x"], in["rois"], in["offsets"]);
    const std::vector<gr::Spec> specs(arguments.begin(), arguments.end());
    const auto expect_fault = [&, part = message](const gr::Problem& problem,
                                                  const std::vector<gr::Tensor>& given) {
      const gr::Plan plan(problem);
      std::vector<gr::Tensor> outputs;
      for (const gr::Spec& spec : plan.outputs()) outputs.push_back(filled(spec, 1));
      EXPECT_TRUE(fails([&] { plan.run(given, outputs); }, {problem.op, "row 1 of rois", part}));
      for (const gr::Tensor& output : outputs) {
        if (on_cpu()) EXPECT_TRUE(near(output.values(), Values(output.count(), 1)));
      }
      outputs.resize(2);
      return outputs;
    };
    const auto y = expect_fault(pooling().forward(specs), arguments);
    expect_fault(pooling().backward(specs, y[0], y[1]),
                 pooling().backward_inputs(y[0], arguments, y[1]));
  }
}

TEST_P(EveryPooling, NeedsNoScratchInBoxesTimesPixels) {
  const auto scratch = [](int64_t count, int64_t side) {
    const auto specs = pooling().forward_inputs(gr::Spec({1, 8, side, side}), gr::Spec({count, 5}),
                                                gr::Spec({count, 2, 2, 2}));
    const gr::Plan forward(pooling().forward(specs), {.threads = 1});
    const gr::Plan backward(
        pooling().backward(specs, forward.outputs().front(), forward.outputs().back()),
        {.threads = 1});
    return forward.scratch_bytes() + backward.scratch_bytes();
  };
  EXPECT_EQ(scratch(20000, 1000) - scratch(10000, 1000), scratch(20000, 100) - scratch(10000, 100));
}

INSTANTIATE_TEST_SUITE_P(Roi, EveryPooling, testing::ValuesIn(kOperators),
                         [](const auto& op) { return op.param; });

}  // namespace
}  // namespace test::regions
