// What a program keeps from one shape to the next, and where it writes.
#include "support/allocations.h"
#include "support/testing.h"

namespace test {
namespace {

/// Counts the bytes of tensors and scratch that are in use.
struct MeteredAllocator final : gr::Allocator {
  void* allocate(std::size_t bytes) override {
    in_use += bytes;
    return operator new(bytes, std::align_val_t{kAlignment});
  }
  void deallocate(void* memory, std::size_t bytes) noexcept override {
    in_use -= bytes;
    operator delete(memory, std::align_val_t{kAlignment});
  }

  std::size_t in_use = 0;
};

/// A convolution, a batch norm that can be folded into it, and pictures of any size.
class ProgramCache : public testing::Test {
 protected:
  void set_size(std::int64_t size) const { x.bind(random(gr::Spec({2, 16, size, size}), size)); }

  int plans_of_run(const gr::Program& program, std::int64_t size) {
    set_size(size);
    plans = 0;
    program.run();
    return plans;
  }

  int plans = 0;
  std::shared_ptr<MeteredAllocator> meter = std::make_shared<MeteredAllocator>();
  gr::Scope scope{{.threads = 1, .allocator = meter, .observer = [this](const gr::Event& event) {
                     plans += static_cast<int>(event.kind == gr::Event::Kind::plan);
                   }}};
  gr::Var x = gr::input({2, 16, 3, 3});
  gr::Var w = gr::parameter(random(gr::Spec({64, 16, 3, 3})));
  gr::Var mean = gr::parameter(random(gr::Spec({64})));
  gr::Var y =
      gr::relu(gr::batch_norm(gr::conv(x, w), {}, {}, mean,
                              gr::exp(gr::constant(random(gr::Spec({64})))), {.training = false}));
};

TEST_F(ProgramCache, KnownShapesAreNeitherPlannedNorAllocatedAgain) {
  // The gradient of a small mean is a constant that depends on the shape.
  const gr::Var loss = gr::mean(y * y);
  for (const std::vector<gr::Var>& outputs : {std::vector{y}, {loss, gr::grad(loss, w)}}) {
    const gr::Program program(outputs);
    for (const int size : {4, 9, 6}) EXPECT_GT(plans_of_run(program, size), 0);
    for (const int size : {9, 4, 6, 4}) {
      set_size(size);
      plans = 0;
      const std::int64_t before = allocations();
      program.run();
      EXPECT_EQ(allocations(), before);
      EXPECT_EQ(plans, 0);
      EXPECT_TRUE(near(program.output(outputs.size() - 1).values(), values(outputs.back()), 1e-3));
    }
  }
}

TEST_F(ProgramCache, TheShapeThatWasUsedLongestAgoGoes) {
  const gr::Program program({y});
  for (int size = 3; size < 3 + 16; ++size) plans_of_run(program, size);
  EXPECT_EQ(plans_of_run(program, 3), 0);
  EXPECT_GT(plans_of_run(program, 19), 0);
  EXPECT_EQ(plans_of_run(program, 3), 0);
  EXPECT_EQ(plans_of_run(program, 5), 0);
  EXPECT_GT(plans_of_run(program, 4), 0);
}

TEST_F(ProgramCache, ShapesShareOneArenaAndTheFoldedWeights) {
  const gr::Program program({y});
  plans_of_run(program, 24);
  const std::size_t largest = meter->in_use;
  for (int size = 3; size < 12; ++size) plans_of_run(program, size);
  EXPECT_EQ(meter->in_use, largest);

  w.write<float>()[0] = 50;
  for (const int size : {5, 24}) {
    plans_of_run(program, size);
    EXPECT_TRUE(near(program.output(0).values(), values(y), 1e-3));
  }
  const std::size_t before = meter->in_use;
  program.release();
  EXPECT_EQ(before - meter->in_use, program.planned_bytes());
  EXPECT_EQ(plans_of_run(program, 5), 0);
}

TEST_F(ProgramCache, TellsTypesAndLayoutsApartAndOutlivesABadShape) {
  const gr::Program program({y});
  for (const char* const layout : {"nchw", "nhwc", "nChw8c", "nchw"}) {
    for (const gr::DType dtype : {gr::DType::f32, gr::DType::f64}) {
      x.bind(random(gr::Spec({2, 16, 5, 5}, dtype, layout)));
      program.run();
      EXPECT_TRUE(near(program.output(0).values(), values(y), 1e-3));
    }
  }
  x.bind(random(gr::Spec({2, 7, 5, 5})));
  EXPECT_TRUE(fails([&] { program.run(); }, {"conv"}));
  EXPECT_TRUE(fails([&] { program.output(0); }, {"last run failed"}));
  EXPECT_EQ(plans_of_run(program, 5), 0);
}

TEST_F(ProgramCache, TheArenaHasNoRoomForOutputsThatGoToTheCaller) {
  set_size(40);
  const gr::Var wide = gr::concat({x * x, gr::exp(x)}, 1);
  const gr::Program program({wide});
  const std::array destinations{filled(wide.spec(), kNan)};
  const std::size_t before = meter->in_use;
  program.run_into(destinations);
  const auto taken = static_cast<std::int64_t>(meter->in_use - before);
  EXPECT_LE(taken + wide.spec().size_bytes(), program.planned_bytes());
  program.run();
  EXPECT_TRUE(near(program.output(0).values(), destinations[0].values()));
  EXPECT_TRUE(near(destinations[0].values(), values(wide), 1e-5));
}

TEST(ProgramOutputs, GoStraightIntoTheCallersTensors) {
  std::size_t runs = 0;
  const gr::Scope scope({.observer = [&](const gr::Event& event) {
    runs += static_cast<std::size_t>(event.kind == gr::Event::Kind::run);
  }});
  const gr::Var x = gr::parameter(tensor({2, 3}, ramp(6)));
  const gr::Var squares = x * x;
  const gr::Program program({gr::reshape(squares, {6}), gr::sum(squares), x});
  const std::array first{filled(gr::Spec({6}), kNan), gr::Tensor(), filled(x.spec(), kNan)};
  const std::array second{filled(gr::Spec({6}), kNan), tensor({}, {kNan}), gr::Tensor()};
  program.run_into(first);
  EXPECT_TRUE(near(program.output(1).values(), {55}));
  EXPECT_TRUE(fails([&] { program.output(0); }, {"output 0 into the caller's tensor"}));

  x.write<float>()[0] = 10;
  runs = 0;
  const std::int64_t before = allocations();
  program.run_into(second);
  EXPECT_EQ(allocations(), before);
  EXPECT_EQ(runs, program.kernels().size());

  x.write<float>()[0] = 20;
  program.run();
  EXPECT_TRUE(near(program.output(0).values(), {400, 1, 4, 9, 16, 25}));
  EXPECT_TRUE(near(first[0].values(), {0, 1, 4, 9, 16, 25}));
  EXPECT_TRUE(near(first[2].values(), ramp(6)));
  EXPECT_TRUE(near(second[0].values(), {100, 1, 4, 9, 16, 25}));
  EXPECT_TRUE(near(second[1].values(), {155}));
}

TEST(ProgramOutputs, TakeAnyTypeAndStrides) {
  const gr::Var x = gr::parameter(tensor({3}, {1, 2, 3}));
  const gr::Program program({x * x, -x});
  Values both(6);
  program.run_into(std::array{gr::Tensor::wrap(both.data(), {3}, gr::Layout::strided({2})),
                              gr::Tensor::wrap(&both[5], {3}, gr::Layout::strided({-2}))});
  EXPECT_TRUE(near(both, {1, -3, 4, -2, 9, -1}));
}

TEST(ProgramOutputs, MayOverwriteALeafOrBecomeOne) {
  const gr::Var x = gr::input({2, 2});
  const gr::Var square = gr::matmul(x, x);
  const gr::Program program({square, gr::matmul(square, x)});
  const gr::Tensor state = tensor({2, 2}, {1, 1, 1, 0});
  x.bind(state);
  program.run_into(std::array{state, gr::Tensor()});
  EXPECT_TRUE(near(state.values(), {2, 1, 1, 1}));
  EXPECT_TRUE(near(program.output(1).values(), {3, 2, 2, 1}));

  for (const Values& expected : {Values{13, 8, 8, 5}, Values{233, 144, 144, 89}}) {
    program.run();
    EXPECT_TRUE(near(program.output(1).values(), expected));
    x.bind(program.output(0));
  }
}

TEST(ProgramOutputs, AreCheckedBeforeAnyIsWritten) {
  const gr::Var x = gr::parameter(tensor({2}, {1, 2}));
  const gr::Program program({x * x, -x});
  std::array<float, 5> memory{};
  const gr::Tensor first = gr::Tensor::wrap(memory.data(), {2});
  const auto refuses = [&](const gr::Tensor& second, std::string_view cause) {
    return fails([&] { program.run_into(std::array{first, second}); }, {cause});
  };
  EXPECT_TRUE(fails([&] { program.run_into({&first, 1}); }, {"2 outputs, but got 1"}));
  EXPECT_TRUE(refuses(gr::Tensor::wrap(&memory[2], {3}), "has shape [3], expected [2]"));
  EXPECT_TRUE(refuses(gr::Tensor::wrap(&memory[1], {2}), "outputs 0 and 1 overlap"));
  EXPECT_TRUE(refuses(gr::Tensor::wrap(&std::as_const(memory)[2], {2}), "const memory"));
  EXPECT_TRUE(refuses(gr::Tensor::wrap(&memory[2], {2}, gr::Layout::strided({0})), "strides [0]"));
  EXPECT_EQ(memory, decltype(memory){});
}

}  // namespace
}  // namespace test
