// `gradine_call` and `gradine_infer_outputs`.
#include <gradine/schema.h>

#include <deque>
#include <sstream>

#include "c/binding.h"

namespace test {
namespace {

/// The words of a problem string that set options.
std::string option_words(const std::string& problem) {
  std::istringstream words(problem);
  std::string word;
  words >> word;
  const std::vector<gr::OptionSchema>& options = gr::schema_of(word).options;
  std::string result;
  while (words >> word) {
    const std::string name = word.substr(0, word.find('='));
    if (std::ranges::count(options, name, &gr::OptionSchema::name) > 0) result += word + " ";
  }
  return result;
}

TEST(CByName, SolvesTheExamplesOfEveryOperator) {
  for (const std::string& example : gr::check::examples()) {
    const gr::Problem problem = gr::check::Case(example).problem;
    gradine_mode mode = GRADINE_OVERWRITE;
    for (std::size_t i = 0; i < problem.outputs.size(); ++i) {
      if (problem.outputs[i].accumulate) mode |= GRADINE_ACCUMULATE_OUTPUT(i);
    }
    EXPECT_TRUE(passed(gr::check::compare(example, [&](auto inputs, auto outputs) {
      const std::deque<Handle> sources(inputs.begin(), inputs.end());
      const std::deque<Handle> targets(outputs.begin(), outputs.end());
      const std::vector<const gradine_tensor*> in(sources.begin(), sources.end());
      const std::vector<gradine_tensor*> out(targets.begin(), targets.end());
      EXPECT_TRUE(succeeded(gradine_call(problem.op.c_str(), in.data(), in.size(), out.data(),
                                         out.size(), mode, option_words(example).c_str(), nullptr)))
          << example;
    })));
  }
}

TEST(CPlan, RunsManyTimesOnItsSpecsAlone) {
  const Sized<gradine_spec> spec({.shape = c_ints({2, 2})});
  const std::array<const gradine_spec*, 2> specs{spec, spec};
  gradine_plan* plan = nullptr;
  ASSERT_TRUE(succeeded(gradine_plan_create("matmul", specs.data(), 2, specs.data(), 1,
                                            GRADINE_ACCUMULATE, nullptr, nullptr, &plan)));
  std::size_t bytes = 0;
  ASSERT_TRUE(succeeded(gradine_plan_scratch_bytes(plan, &bytes)));
  std::vector<std::byte> scratch(bytes + 1);

  const gr::Tensor sum = tensor({2, 2}, {1, 1, 1, 1});
  const Handle x(tensor({2, 2}, {1, 2, 3, 4}));
  const Handle y(sum);
  const Handle longer(tensor({1, 4}, {1, 2, 3, 4}));
  const auto run = [&](const gradine_tensor* b, gradine_tensor* result, void* memory) {
    const std::array<const gradine_tensor*, 2> in{x, b};
    return gradine_plan_run(plan, in.data(), 2, &result, 1, memory, bytes);
  };
  EXPECT_TRUE(succeeded(run(x, y, scratch.data())));
  EXPECT_TRUE(succeeded(run(x, y, nullptr)));
  EXPECT_TRUE(refused(run(longer, y, nullptr), "but the plan is for"));
  EXPECT_TRUE(refused(run(x, Handle(), nullptr), "an output"));
  EXPECT_TRUE(near(sum.values(), {15, 21, 31, 45}));
  gradine_plan_destroy(plan);

  EXPECT_TRUE(refused(
      gradine_plan_create("softmax", specs.data(), 1, specs.data(), 1, 0, "axis=5", nullptr, &plan),
      "softmax: "));
  EXPECT_EQ(plan, nullptr);
  EXPECT_TRUE(refused(gradine_plan_scratch_bytes(plan, &bytes), "plan is null"));
}

TEST(CByName, FillsADeferredOutputAndRefusesBadArguments) {
  const Handle x(tensor({2}, {-2, 3}));
  const Handle y;
  const std::array<const gradine_tensor*, 2> in{x, x};
  const std::array<gradine_tensor*, 2> out{y, nullptr};
  const auto call = [&](const char* op, std::size_t inputs, std::size_t outputs,
                        const char* words) {
    return gradine_call(op, in.data(), inputs, out.data(), outputs, 0, words, nullptr);
  };
  EXPECT_TRUE(refused(call(nullptr, 1, 1, nullptr), "op is null"));
  EXPECT_TRUE(refused(call("rely", 1, 1, nullptr), "no operator 'rely'"));
  EXPECT_TRUE(refused(call("relu", 2, 1, nullptr), "relu: got 2 inputs, expected 1"));
  EXPECT_TRUE(refused(call("relu", 1, 2, nullptr), "relu: got 2 outputs, expected 1"));
  EXPECT_TRUE(refused(call("relu", 0, 1, nullptr), "relu: x is missing"));
  EXPECT_TRUE(refused(call("relu", 1, 0, nullptr), "relu: y is null"));
  EXPECT_TRUE(refused(call("leaky_relu", 1, 1, "slop=1"), "'slop' is none of slope"));
  EXPECT_TRUE(refused(gradine_call("relu", nullptr, 1, out.data(), 1, 0, nullptr, nullptr),
                      "inputs is null"));
  ASSERT_TRUE(succeeded(call("leaky_relu", 1, 1, "slope=0.5")));
  EXPECT_TRUE(near(y.view().values(), {-1, 3}));
}

TEST(CByName, InfersOutputs) {
  const auto shape_of = [](const gradine_spec& spec) {
    return gr::Shape(std::span(spec.shape.values).first(spec.shape.count));
  };
  const gradine_spec x{.size = sizeof x, .shape = c_ints({2, 5, 9, 8}), .layout = "nChw4c"};
  gradine_spec y{.size = sizeof y};
  gradine_spec positions{.size = sizeof positions};
  const gradine_spec* in = &x;
  const std::array out{&y, &positions};
  for (const std::int64_t kernel : {2, 3}) {
    const std::string words = "kernel=" + std::to_string(kernel);
    ASSERT_TRUE(succeeded(
        gradine_infer_outputs("max_pool", &in, 1, out.data(), 2, words.c_str(), nullptr)));
    EXPECT_EQ(shape_of(y), gr::Shape({2, 5, 9 / kernel, 8 / kernel}));
    EXPECT_EQ(shape_of(positions), shape_of(y));
    EXPECT_EQ(positions.dtype, GRADINE_I32);
  }
  EXPECT_TRUE(
      refused(gradine_infer_outputs("max_pool", &in, 1, out.data(), 2, "kernel=10", nullptr),
              "max_pool: "));
  EXPECT_EQ(shape_of(y), gr::Shape({2, 5, 3, 2}));

  gradine_spec dx{.size = sizeof dx, .shape = x.shape};
  gradine_spec* const gradient = &dx;
  const Sized<gradine_context> narrow({.precision = GRADINE_PRECISION_BF16});
  in = &y;
  ASSERT_TRUE(succeeded(
      gradine_infer_outputs("avg_pool_backward", &in, 1, &gradient, 1, "kernel=3", narrow)));
  EXPECT_EQ(shape_of(dx), shape_of(x));
  EXPECT_EQ(dx.dtype, GRADINE_BF16);
}

}  // namespace
}  // namespace test
