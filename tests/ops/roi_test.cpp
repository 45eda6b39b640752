#include <cmath>
#include <fstream>
#include <map>
#include <sstream>

#include "support/files.h"
#include "support/property.h"

namespace test {
namespace {

using gr::DType;
using std::int64_t;

constexpr std::array kOperators{"roi_align",   "roi_pool",        "ps_roi_align",
                                "ps_roi_pool", "deform_roi_pool", "deform_ps_roi_pool"};

template <class... Parts>
std::string words(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

gr::Tensor boxes(const Values& rows, DType dtype = DType::f32) {
  return tensor({std::ssize(rows) / 5, 5}, rows, {}, dtype);
}

/// One of the six operators with its options, and both of its kernels.
struct Pooling {
  explicit Pooling(const std::string& string) : problem(gr::check::Case(string).problem) {}

  bool deformable() const { return problem.op.starts_with("deform"); }
  /// True if the forward kernel has a second output for the backward one.
  bool saves() const { return problem.op == "roi_pool" || problem.op == "deform_ps_roi_pool"; }

  template <class Item>
  std::vector<Item> forward_inputs(const Item& x, const Item& rois, const Item& offsets) const {
    return deformable() ? std::vector{x, rois, offsets} : std::vector{x, rois};
  }
  template <class Item>
  std::vector<Item> backward_inputs(const Item& dy, std::vector<Item> inputs,
                                    const Item& saved) const {
    inputs.insert(inputs.begin(), dy);
    if (!deformable()) inputs.erase(inputs.begin() + 1);
    if (saves()) inputs.push_back(saved);
    return inputs;
  }

  gr::Problem forward(const std::vector<gr::Spec>& inputs) const {
    return {problem.op, inputs, std::vector(saves() ? 2 : 1, gr::make()), problem.options};
  }
  gr::Problem backward(const std::vector<gr::Spec>& inputs, const gr::Spec& dy,
                       const gr::Spec& saved) const {
    std::vector<gr::Output> gradients{inputs[0]};
    if (deformable()) gradients.emplace_back(inputs[2]);
    return {problem.op + "_backward", backward_inputs(dy, inputs, saved), gradients,
            problem.options};
  }

  gr::Problem problem;
};

using Tensors = std::map<std::string, gr::Tensor>;

/// Runs forward and backward on `x`, `rois`, and perhaps `offsets` and `dy`, which is otherwise 1.
Tensors run(const Pooling& pooling, Tensors in, const gr::Context& context = {},
            std::string_view implementation = {}) {
  const auto call = [&](const gr::Problem& problem, const std::vector<gr::Tensor>& inputs) {
    const gr::Plan plan(problem, context, implementation);
    std::vector<gr::Tensor> outputs;
    for (const gr::Spec& spec : plan.outputs())
      outputs.push_back(spec ? gr::Tensor::from_values(spec, Values(spec.count(), 77))
                             : gr::Tensor());
    plan.run(inputs, outputs);
    outputs.resize(2);
    return outputs;
  };
  for (auto& [name, given] : in) {
    if (given && implementation == "reference") given = on_host(given);
  }
  const auto inputs = pooling.forward_inputs(in["x"], in["rois"], in["offsets"]);
  const std::vector<gr::Spec> specs(inputs.begin(), inputs.end());
  const auto results = call(pooling.forward(specs), inputs);
  const gr::Tensor dy =
      in["dy"] ? in["dy"] : gr::Tensor::from_values(results[0], Values(results[0].count(), 1));
  const auto gradients = call(pooling.backward(specs, dy, results[1]),
                              pooling.backward_inputs(dy, inputs, results[1]));
  return {
      {"y", results[0]}, {"count", results[1]}, {"dx", gradients[0]}, {"doffsets", gradients[1]}};
}

/// Reads the tensors of one case of tests/data/roi.txt.
Tensors read_tensors(std::istream& file, DType dtype) {
  Tensors tensors;
  for (std::string name; file >> name && name != "end";) {
    int rank = 0;
    file >> rank;
    gr::Shape shape = gr::Shape::filled(rank, 0);
    for (int64_t& extent : shape) file >> extent;
    double divisor = 0;
    file >> divisor;
    Values values(shape.product());
    for (double& value : values) {
      file >> value;
      value /= divisor;
    }
    tensors[name] = tensor(shape, values, {}, dtype);
  }
  return tensors;
}

void expect_known_answers(DType dtype, std::string_view implementation, double tolerance) {
  std::ifstream file(data_file("roi.txt"));
  int cases = 0;
  for (std::string line; std::getline(file >> std::ws, line);) {
    if (line.starts_with('#')) continue;
    const Tensors known = read_tensors(file, dtype);
    for (const auto& [name, got] : run(Pooling(line), known, {}, implementation)) {
      if (known.contains(name))
        EXPECT_TRUE(near(got.values(), known.at(name).values(), tolerance))
            << name << " of " << line;
    }
    ++cases;
  }
  EXPECT_EQ(cases, 11);
}

TEST(Roi, GivesTheKnownAnswersInF32) { expect_known_answers(DType::f32, "", 2e-5); }
TEST(Roi, GivesTheKnownAnswersInF64) { expect_known_answers(DType::f64, "", 1e-10); }
TEST(Roi, HasAReferenceThatGivesTheKnownAnswers) {
  expect_known_answers(DType::f64, "reference", 1e-10);
}

TEST(RoiAlign, WidensAnInvertedBoxToOnePixelUnlessAligned) {
  const gr::Tensor x = tensor({1, 1, 3, 3}, ramp(9, 1));
  const auto pool = [&](int64_t samples, bool aligned) {
    return gr::ops::roi_align(x, boxes({0, 0, 2, 2, 0}), {},
                              {.output_size = 2, .sampling_ratio = samples, .aligned = aligned})
        .values();
  };
  EXPECT_TRUE(near(pool(1, false), {7.5, 8.5, 7.5, 8.5}));
  EXPECT_TRUE(near(pool(1, true), {4, 5, 1, 2}));
  EXPECT_TRUE(near(pool(0, true), {0, 0, 0, 0}));
}

TEST(RoiPool, LetsNaNAndTheFirstOfEqualsWin) {
  const auto expect = [](const Values& plane, double y, double argmax) {
    constexpr int64_t kChannels = 35;
    Values planes;
    for (int c = 0; c < kChannels; ++c) planes.insert(planes.end(), plane.begin(), plane.end());
    const auto result =
        gr::ops::roi_pool(tensor({1, kChannels, 2, 2}, planes), boxes({0, 0, 0, 1, 1}), {},
                          gr::make(), {.output_size = 1});
    EXPECT_TRUE(near(result.y.values(), Values(kChannels, y)));
    EXPECT_TRUE(near(result.argmax.values(), Values(kChannels, argmax)));
  };
  expect({1, 2, 2, 2}, 2, 1);
  expect({1, NAN, 3, 2}, NAN, 1);
  expect(Values(4, -INFINITY), -INFINITY, 0);
}

TEST(RoiPool, RejectsAnArgmaxOutsideTheImage) {
  const gr::Tensor dx = filled(gr::Spec({1, 1, 2, 2}), 5);
  for (const DType dtype : {DType::i32, DType::i64}) {
    for (const double bad : {-2, 4}) {
      const auto backward = [&] {
        gr::ops::roi_pool_backward(filled(gr::Spec({2, 1, 1, 1}), 1), boxes(Values(10, 0)),
                                   tensor({2, 1, 1, 1}, {3, bad}, {}, dtype), dx,
                                   {.output_size = 1});
      };
      EXPECT_TRUE(fails(backward, {words("argmax holds ", bad), "row 1", "-1 to 3"}));
    }
  }
  if (on_cpu()) EXPECT_TRUE(near(dx.values(), Values(4, 5)));
}

TEST(DeformPsRoiPool, DividesByTheCountThatItIsGiven) {
  const gr::Tensor x = random(gr::Spec({1, 3, 1, 1}));
  const gr::Tensor dy = filled(gr::Spec({1, 3, 1, 1}), 1);
  const auto dx = [&](const gr::Tensor& count) {
    return gr::ops::deform_ps_roi_pool_backward(dy, x, boxes(Values(5, 0)), {}, count, gr::make(),
                                                {}, {.output_size = 1, .sample_per_part = 2})
        .dx.values();
  };
  EXPECT_TRUE(near(dx(tensor({1, 3, 1, 1}, {0.5, 0, -2})), {8, 0, 0}));
  EXPECT_TRUE(near(dx({}), {1, 1, 1}));
}

/// A problem of MegEngine's tests. Its offsets are declared as [n, 2, PH, PW].
struct MegEngineProblem {
  gr::Shape x;
  gr::Ints output_size;
  bool has_offsets;
  int64_t boxes, n, parts, samples;
  double trans_std, spatial_scale;

  gr::DeformPsRoiPoolOptions options() const {
    return {.output_size = output_size,
            .spatial_scale = spatial_scale,
            .part_size = parts,
            .sample_per_part = samples,
            .trans_std = trans_std};
  }
  gr::Spec offsets() const {
    return has_offsets ? on_device(gr::Spec({boxes, 2, parts, parts})) : gr::Spec();
  }
};

class MegEngine : public testing::TestWithParam<MegEngineProblem> {};

TEST_P(MegEngine, PassesForwardAndBackwardOnTheFrontOfItsOffsets) {
  const MegEngineProblem& p = GetParam();
  const gr::Spec declared = on_device(gr::Spec({p.n, 2, p.output_size[0], p.output_size[1]}));
  const gr::Spec y = on_device(gr::Spec({p.boxes, p.x[1], p.output_size[0], p.output_size[1]}));
  const gr::Spec x = on_device(gr::Spec(p.x));
  const gr::Spec rois = on_device(gr::Spec({p.boxes, 5}));
  const int64_t used = p.offsets().count();
  ASSERT_LE(used, declared.count());
  const auto front = [&](const gr::Tensor& buffer) {
    return p.has_offsets ? gr::Tensor::wrap(buffer.mutable_data(), p.offsets()) : gr::Tensor();
  };
  // The rest of the buffer is NaN, which would show if it were read.
  const gr::Tensor offsets = filled(declared, NAN);
  const auto declare = [&](const gr::Tensor& values) {
    if (values) gr::ops::reorder(values, front(offsets));
    return front(offsets);
  };

  gr::check::Case forward({"deform_ps_roi_pool", {x, rois, p.offsets()}, {y, y}, p.options()});
  forward.generators["offsets"] = gr::check::normal(0, 0.3);
  EXPECT_TRUE(passed(gr::check::compare(forward, [&](auto in, auto out) {
    gr::ops::deform_ps_roi_pool(in[0], in[1], declare(in[2]), out[0], out[1], p.options());
  })));

  gr::check::Case backward(
      {"deform_ps_roi_pool_backward", {y, x, rois, p.offsets(), y}, {x, p.offsets()}, p.options()});
  backward.generators = {{"offsets", gr::check::normal(0, 0.3)},
                         {"count", gr::check::uniform(-1, 5)}};
  EXPECT_TRUE(passed(gr::check::compare(backward, [&](auto in, auto out) {
    const gr::Tensor doffsets = gr::Tensor::zeros(declared);
    gr::ops::deform_ps_roi_pool_backward(in[0], in[1], in[2], declare(in[3]), in[4], out[0],
                                         front(doffsets), p.options());
    if (out[1]) gr::ops::reorder(front(doffsets), out[1]);
    const Values all = doffsets.values();
    EXPECT_TRUE(near({all.begin() + used, all.end()}, Values(all.size() - used, 0)));
  })));
}

INSTANTIATE_TEST_SUITE_P(
    DeformPsRoiPool, MegEngine,
    testing::Values(MegEngineProblem{{2, 4, 5, 5}, {3, 3}, false, 2, 2, 1, 1, 1, 1},
                    MegEngineProblem{{2, 4, 5, 5}, {3, 3}, true, 2, 2, 1, 1, 1, 1},
                    MegEngineProblem{{2, 4, 5, 5}, {3, 3}, true, 2, 2, 2, 2, 1, 1},
                    MegEngineProblem{{2, 4, 5, 5}, {3, 3}, true, 2, 2, 1, 1, 0.5, 1.5},
                    MegEngineProblem{{2, 4, 100, 100}, {60, 60}, true, 2, 2, 1, 1, 0.5, 1.5},
                    MegEngineProblem{{10, 3, 102, 108}, {12, 13}, true, 7, 2, 2, 2, 0.5, 1.5},
                    MegEngineProblem{{2, 32, 100, 100}, {50, 50}, true, 16, 4, 1, 1, 1, 1}));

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

TEST(BoxGenerator, SpreadsOverImagesSizesAndBorders) {
  const gr::check::Generator generator = gr::check::Generator::parse("boxes:3,40,60");
  EXPECT_EQ(generator.name, gr::check::boxes(3, 40, 60).name);
  Values rois(1000);
  generator.fill(rois, {200, 5}, 0);
  std::map<std::string, int> seen;
  for (const double* box = rois.data(); box != rois.data() + rois.size(); box += 5) {
    ASSERT_TRUE(box[1] < box[3] && box[2] < box[4]);
    ++seen[words("image ", box[0])];
    ++seen[box[3] - box[1] < 5 ? "small" : box[3] - box[1] < 30 ? "medium" : "large"];
    ++seen[box[1] < 0 || box[2] < 0 ? "before" : box[3] > 60 || box[4] > 40 ? "beyond" : "inside"];
  }
  EXPECT_EQ(seen.size(), 9U);
  for (const auto& [kind, count] : seen) EXPECT_GE(count, 15) << kind;
  EXPECT_TRUE(fails([&] { generator.fill(rois, {500, 2}, 0); }, {"rows of 4 or 5"}));
  EXPECT_TRUE(fails([] { gr::check::boxes(0, 1, 1); }, {"0 images"}));
}

}  // namespace
}  // namespace test
