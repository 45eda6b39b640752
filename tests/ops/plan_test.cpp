#include "support/allocations.h"
#include "support/testing.h"

namespace test {
namespace {

using gr::DType;
using gr::Spec;
namespace ops = gr::ops;

gr::Problem parse(const std::string& problem) { return gr::check::Case(problem).problem; }

std::vector<gr::Tensor> random_tensors(const std::vector<Spec>& specs) {
  std::vector<gr::Tensor> tensors;
  tensors.reserve(specs.size());
  for (const Spec& spec : specs) tensors.push_back(spec ? random(spec) : gr::Tensor());
  return tensors;
}

TEST(Plan, NoOperatorAllocatesWhileItRuns) {
  // This starts the thread's workers, which is done once and takes memory.
  ops::relu(gr::Tensor::zeros(Spec({std::int64_t{gr::info().threads} << 18})));
  const std::int64_t at_first = allocations();
  for (const std::string& example : gr::check::examples()) {
    const gr::Plan plan(parse(example));
    std::vector<std::byte> scratch(plan.scratch_bytes());
    const auto kernel = [&](std::span<const gr::Tensor> inputs,
                            std::span<const gr::Tensor> outputs) {
      const std::int64_t before = allocations();
      plan.run(inputs, outputs, scratch);
      EXPECT_EQ(allocations(), before) << example;
    };
    gr::check::compare(example, kernel);
  }
  EXPECT_GT(allocations(), at_first);
}

TEST(Plan, RefusesOtherTensorsAndShortScratch) {
  const gr::Problem problem = parse("conv x=1x2x4x4 w=2x2x1x1");
  const gr::Plan plan(problem);
  std::vector<gr::Tensor> inputs = random_tensors(problem.inputs);
  const std::array y{filled(plan.outputs()[0], 7)};
  EXPECT_TRUE(fails([&] { plan.run(inputs, y, {}); }, {"conv: got 0 bytes of scratch"}));
  EXPECT_TRUE(fails([&] { plan.run(inputs, {}); }, {"y is none"}));

  std::vector<float> arena(plan.scratch_bytes());
  inputs[0] = gr::Tensor::wrap(arena.data(), {1, 2, 4, 4});
  EXPECT_TRUE(fails([&] { plan.run(inputs, y, std::as_writable_bytes(std::span(arena))); },
                    {"scratch overlaps x"}));
  inputs[0] = random(Spec({1, 2, 4, 4}, DType::f32, "nhwc"));
  EXPECT_TRUE(fails([&] { plan.run(inputs, y); }, {"x is 1x2x4x4:nhwc", "plan is for 1x2x4x4"}));
  EXPECT_TRUE(near(y[0].values(), Values(32, 7)));
}

TEST(Plan, RefusesProblemsThatNoOperatorHas) {
  const Spec x({2});
  EXPECT_TRUE(fails([&] { gr::Plan({"convolve", {x}}); }, {"no operator 'convolve'"}));
  EXPECT_TRUE(fails([&] { gr::Plan({"relu", {x, x}}); }, {"relu: got 2 inputs"}));
  EXPECT_TRUE(
      fails([&] { gr::Plan({"sum", {x}, {}, gr::ConvOptions()}); }, {"another operator's"}));
}

TEST(Plan, ImplementationsAreOrderedAndCanBeForced) {
  const gr::Problem dense = parse("conv x=1x2x4 w=2x2x1");
  const std::string isa = gr::info().instruction_sets.front();
  EXPECT_EQ(gr::Plan(dense).implementation(), "gemm:" + isa);
  EXPECT_EQ(gr::implementations(dense).back().name, "reference");
  EXPECT_TRUE(fails<gr::Unsupported>([&] { gr::Plan(dense, {}, "winograd"); },
                                     {"does not support", "square"}));
  EXPECT_TRUE(fails<gr::Unsupported>([&] { gr::Plan(dense, {}, "fft"); }, {"'fft'", "gemm:"}));

  const std::array inputs{tensor({1, 2, 4}, ramp(8)), tensor({2, 2, 1}, {1, 1, 0, 1})};
  const std::array y{filled(Spec({1, 2, 4}), 1)};
  gr::Plan(parse("conv x=1x2x4 w=2x2x1 y+=1x2x4"), {}, "reference").run(inputs, y);
  EXPECT_TRUE(near(y[0].values(), {5, 7, 9, 11, 5, 6, 7, 8}));
}

TEST(Outputs, AreMadeInTheInputsLayoutAndThePrecisionsType) {
  const gr::Tensor x = random(Spec({2, 5, 3, 3}, DType::f32, "nChw4c"));
  EXPECT_EQ(ops::relu(x).spec(), x.spec());
  EXPECT_EQ(ops::relu(x, {}, {.precision = gr::Precision::bf16}).dtype(), DType::bf16);
  EXPECT_EQ(ops::relu(x, gr::make("nhwc", DType::f16)).spec(), Spec(x.shape(), DType::f16, "nhwc"));
  EXPECT_TRUE(fails([&] { ops::relu(x, gr::accumulate(x.spec())); }, {"needs a tensor"}));
}

TEST(Outputs, MayOverlapAnInputOnlyWhereThatIsSafe) {
  std::array<float, 8> data{-1, 2, -3, 4, -5, 6, -7, 8};
  const auto view = [&](int first, const gr::Shape& shape, const gr::Layout& strides = {}) {
    return gr::Tensor::wrap(&data[first], shape, strides);
  };
  const auto& fixed = data;
  EXPECT_TRUE(fails([&] { ops::relu(view(0, {4}), view(1, {4})); }, {"y overlaps the input x"}));
  EXPECT_TRUE(fails([&] { ops::relu(view(0, {4}), view(6, {4}, {-1})); }, {"overlaps"}));
  EXPECT_TRUE(
      fails([&] { ops::permute(view(0, {2, 2}), view(0, {2, 2}), {{1, 0}}); }, {"overlaps"}));
  EXPECT_TRUE(fails([&] { ops::relu(view(0, {2}), view(4, {2}, {0})); }, {"its elements overlap"}));
  EXPECT_TRUE(
      fails([&] { ops::relu(view(0, {2, 2}), view(4, {2, 2}, {1, 1})); }, {"elements overlap"}));
  EXPECT_TRUE(fails([&] { ops::relu(view(0, {2}), gr::Tensor::wrap(&fixed[4], {2})); }, {"const"}));
  EXPECT_TRUE(near(view(0, {8}).values(), {-1, 2, -3, 4, -5, 6, -7, 8}));

  ops::reorder(view(0, {2, 2}, {4, 1}), view(2, {2, 2}, {4, 1}));
  ops::relu(view(0, {8}), view(0, {8}));
  EXPECT_TRUE(near(view(0, {8}).values(), {0, 2, 0, 2, 0, 6, 0, 6}));
}

TEST(Observer, HearsOfEachPlanAndRun) {
  std::vector<std::string> heard;
  const auto observer = [&](const gr::Event& event) {
    heard.push_back((event.kind == gr::Event::Kind::plan ? "plan " : "run ") +
                    std::string(event.problem));
  };
  ops::sum(random(Spec({2, 3})), {}, {.axes = 1}, {.observer = observer});
  EXPECT_EQ(heard,
            std::vector<std::string>({"plan sum x=2x3 y=2 axes=1", "run sum x=2x3 y=2 axes=1"}));
}

}  // namespace
}  // namespace test
