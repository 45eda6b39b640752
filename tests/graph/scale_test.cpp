// Large graphs cost time in proportion to their nodes, and none of it on the stack.
#include <ctime>
#include <map>

#include "support/allocations.h"
#include "support/sanitizer.h"
#include "support/testing.h"

namespace test {
namespace {

/// Seconds of CPU time, which other processes do not add to, for each stage of a graph's life.
class Stages {
 public:
  void end(const std::string& stage) {
    const std::clock_t now = std::clock();
    seconds[stage] = static_cast<double>(now - std::exchange(last_, now)) / CLOCKS_PER_SEC;
  }

  std::map<std::string, double> seconds;

 private:
  std::clock_t last_ = std::clock();
};

/// `y ← (relu(y) + y) * half + 1` from `y = 1`. Each rung doubles the paths through the graph,
/// reads the one `half`, and has a parameter of its own.
struct Ladder {
  static constexpr int kNodesARung = 5;

  explicit Ladder(int rungs) {
    const gr::Tensor one = tensor({1}, {1}, {}, gr::DType::f64);
    const gr::Var half = gr::parameter(tensor({1}, {0.5}, {}, gr::DType::f64));
    parameters = {half};
    y = gr::constant(one);
    for (int rung = 0; rung < rungs; ++rung) {
      y = (gr::relu(y) + y) * half + parameters.emplace_back(gr::parameter(one));
    }
  }

  /// Of `y` and then of its gradients.
  static Values expected(int rungs) {
    Values all(rungs + 2, 1);
    all[0] = rungs + 1;
    all[1] = rungs * all[0];
    return all;
  }

  std::vector<gr::Var> parameters;
  gr::Var y;
};

using Evaluate = std::function<Values(const std::vector<gr::Var>&)>;

Stages life_of_a_graph(int nodes, const Evaluate& evaluate) {
  const int rungs = nodes / Ladder::kNodesARung;
  Stages stages;
  {
    const Ladder ladder(rungs);
    stages.end("building");
    std::vector<gr::Var> outputs = gr::grad(ladder.y, ladder.parameters);
    outputs.insert(outputs.begin(), ladder.y);
    stages.end("differentiation");
    EXPECT_TRUE(near(evaluate(outputs), Ladder::expected(rungs)));
    stages.end("evaluation");
  }
  stages.end("destruction");
  return stages;
}

/// At 20 times the nodes, a quadratic stage takes 400 times as long. The bound of 80 times and a
/// tenth of a second leaves a linear one room for missing the caches, and for the clock's grain.
void expect_linear_time(const Evaluate& evaluate) {
  const int nodes = kHasAddressSanitizer ? 10'000 : 100'000;
  const Stages small = life_of_a_graph(nodes / 20, evaluate);
  const Stages large = life_of_a_graph(nodes, evaluate);
  for (const auto& [stage, seconds] : large.seconds) {
    EXPECT_LT(seconds, 80 * small.seconds.at(stage) + 0.1) << stage;
  }
}

TEST(LargeGraph, IsBuiltDifferentiatedReadAndDestroyedInLinearTime) {
  expect_linear_time([](const std::vector<gr::Var>& outputs) {
    Values all;
    for (const gr::Var& output : outputs) all.push_back(output.read<double>()[0]);
    return all;
  });
}

TEST(LargeGraph, IsCompiledAndRunInLinearTime) {
  expect_linear_time([](const std::vector<gr::Var>& outputs) {
    const gr::Program program(outputs);
    program.run();
    Values all;
    while (all.size() < outputs.size()) all.push_back(program.output(all.size()).values()[0]);
    return all;
  });
}

/// From a vector of `size` elements to a graph of about as many nodes.
using Widen = std::function<gr::Var(const gr::Var& x, int size)>;

/// The heap that a program of the sum and its gradient holds, per node. A quadratic graph, or one
/// of quadratic work, needs 8 times as much at 8 times the size.
void expect_linear_growth(const Widen& widen, double slope) {
  const auto bytes_a_node = [&](int size) {
    const std::int64_t before = heap_bytes();
    const gr::Var x = gr::parameter(filled(gr::Spec({size}), 1));
    const gr::Var loss = gr::sum(widen(x, size));
    const gr::Program program({loss, gr::grad(loss, x)});
    program.run();
    EXPECT_TRUE(near(program.output(1).values(), Values(size, slope)));
    return (heap_bytes() - before) / size;
  };
  const std::int64_t small = bytes_a_node(128);
  EXPECT_LE(bytes_a_node(1024), 2 * small);
}

TEST(LargeGraph, AChainOfUnaryNodesGrowsLinearly) {
  expect_linear_growth(
      [](gr::Var x, int size) {
        for (int i = 0; i < size; ++i) x = -x;
        return x;
      },
      1);
}

TEST(LargeGraph, TheGradientOfAWideConcatGrowsLinearly) {
  expect_linear_growth(
      [](const gr::Var& x, int size) { return gr::concat(gr::split(x, {.parts = size})); }, 1);
}

TEST(LargeGraph, PassesOverATensorOnceForAllOfItsParts) {
  constexpr std::int64_t kParts = 200;
  const gr::Var x = gr::parameter(filled(gr::Spec({3 * kParts}), 1));
  gr::Var loss = gr::constant(0);
  for (std::int64_t i = 0; i < kParts; ++i) {
    const gr::Var index = gr::constant(static_cast<double>(i), gr::DType::i64);
    loss = loss + gr::sum(gr::slice(x, {.begin = 3 * i, .end = 3 * i + 2})) + gr::gather(x, index);
  }
  const auto kernels = gr::Program({gr::grad(loss, x)}).kernels();
  const auto touches_all = [](const gr::Program::Kernel& kernel) {
    return (kernel.problem + " ").find("=600 ") != std::string::npos;
  };
  EXPECT_LE(std::ranges::count_if(kernels, touches_all), 3);
}

}  // namespace
}  // namespace test
