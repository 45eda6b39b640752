// What may be shared among the caller's own threads, as docs/guarantees.md lists it.
#ifdef _OPENMP
#include <omp.h>
#endif

#include <atomic>
#include <cmath>
#include <latch>
#include <thread>

#include "network.h"

/// LLVM's OpenMP runtime never frees the teams of nested regions, which is no leak of ours.
extern "C" [[gnu::visibility("default")]] const char* __lsan_default_suppressions() {
  return "leak:libomp.so";
}

namespace test {
namespace {

constexpr int kCallers = 4;

using Job = std::function<void(int caller)>;

/// A way to run a job on each of `kCallers` threads.
struct Callers {
  std::string name;
  std::function<void(const Job&)> start;
};

void PrintTo(const Callers& callers, std::ostream* out) { *out << callers.name; }

void on_threads(const Job& job) {
  std::array<std::jthread, kCallers> team;
  for (int i = 0; i < kCallers; ++i) team[i] = std::jthread(job, i);
}

#ifdef _OPENMP
/// At one level of parallelism the library's own region gets a team of one, and at two a full one.
void in_openmp_region(int levels, const Job& job) {
  const int usual = omp_get_max_active_levels();
  omp_set_max_active_levels(levels);
#pragma omp parallel num_threads(kCallers)
  job(omp_get_thread_num());
  omp_set_max_active_levels(usual);
}
#endif

const std::vector<Callers> kAllCallers{
    {"Threads", on_threads},
#ifdef _OPENMP
    {"OpenMp", [](const Job& job) { in_openmp_region(1, job); }},
    {"NestedOpenMp", [](const Job& job) { in_openmp_region(2, job); }},
#endif
};

class Concurrent : public testing::TestWithParam<Callers> {
 protected:
  /// No caller begins before all are there.
  static void together(const Job& job) {
    std::latch arrived(kCallers);
    GetParam().start([&](int caller) {
      arrived.arrive_and_wait();
      job(caller);
    });
  }
};

/// An operator's example, with inputs that are valid for it.
struct SharedCall {
  explicit SharedCall(const gr::check::Case& what) : problem(what.problem), plan(problem) {
    gr::check::compare(what, [&](auto given, auto) { inputs.assign(given.begin(), given.end()); });
    expected = results(plan);
  }

  Values results(const gr::Plan& by) const {
    std::vector<gr::Tensor> outputs;
    for (const gr::Spec& spec : by.outputs())
      outputs.push_back(spec ? filled(spec, 1) : gr::Tensor());
    by.run(inputs, outputs);
    Values all;
    for (const gr::Tensor& output : outputs) {
      if (output) std::ranges::copy(output.values(), std::back_inserter(all));
    }
    return all;
  }

  gr::Problem problem;
  gr::Plan plan;
  std::vector<gr::Tensor> inputs;
  Values expected;
};

TEST_P(Concurrent, CallsOfEveryOperatorShareInputsAndPlans) {
  for (const std::string& example : gr::check::examples()) {
    const SharedCall call(example);
    together([&](int caller) {
      const gr::Plan plan = caller < 2 ? call.plan : gr::Plan(call.problem);
      EXPECT_TRUE(near(call.results(plan), call.expected)) << example;
    });
  }
}

TEST_P(Concurrent, LargeCallsGiveTheSameBitsAsAlone) {
  const Values expected = network({.threads = 1});
  together([&](int caller) { EXPECT_TRUE(near(network({.threads = caller}), expected)); });
}

TEST_P(Concurrent, APlanForManyThreadsRunsOnEachCallersScratch) {
  const gr::Problem problem = gr::check::Case("conv x=4x9x20x20 w=17x9x3x3 padding=1").problem;
  const gr::Plan plan(problem, {.threads = 3});
  const std::array inputs{random(problem.inputs[0]), random(problem.inputs[1])};
  const Values expected = gr::ops::conv(inputs[0], inputs[1], {}, {}, {.padding = 1}).values();
  // Each makes another number of calls, so a barrier that bound to the caller's team would hang.
  together([&](int caller) {
    std::vector<std::byte> scratch(plan.scratch_bytes());
    const std::array y{gr::Tensor::empty(plan.outputs()[0])};
    for (int run = 0; run <= 3 * caller; ++run) plan.run(inputs, y, scratch);
    EXPECT_TRUE(near(y[0].values(), expected));
  });
}

TEST_P(Concurrent, GraphsAndProgramsShareLeavesThatWereJustWritten) {
  std::atomic<int> copies = 0;
  const gr::Var w = [&] {
    // The pause lets the other callers find the leaf while its values are being converted.
    const gr::Scope scope({.observer = [&](const gr::Event& event) {
      if (event.kind == gr::Event::Kind::run) ++copies;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }});
    return gr::input({3}, gr::DType::bf16);
  }();
  std::ranges::copy(Values{1, 2, 3}, w.write<float>().begin());
  copies = 0;

  together([&](int caller) {
    const gr::Scope scope(gr::Context{});
    const gr::Var x = gr::parameter(filled(gr::Spec({3}), caller));
    const gr::Var loss = gr::sum(x * w);
    if (caller % 2 == 0) {
      EXPECT_TRUE(near(values(loss), {6.0 * caller}));
      return;
    }
    const gr::Program program({gr::grad(loss, x)});
    program.run();
    EXPECT_TRUE(near(program.output(0).values(), {1, 2, 3}));
  });
  EXPECT_EQ(copies, 1);
}

/// Writes and resizes its input at each step, which all graphs of the process notice.
Values fit_a_line(int slope) {
  const gr::Var w = gr::parameter(tensor({1}, {0}));
  const gr::Var x = gr::input({1});
  const gr::Var error = x * w - x * slope;
  const gr::Var loss = gr::mean(error * error);
  gr::Optimizer optimizer = gr::Optimizer::sgd({w}, 0.01);
  for (int step = 0; step < 30; ++step) {
    x.resize({1 + step % 3});
    std::ranges::fill(x.write<float>(), 1 + step % 2);
    optimizer.step(loss);
  }
  return values(w);
}

TEST_P(Concurrent, ModelsTrainSideBySide) {
  std::array<Values, kCallers> fitted;
  together([&](int caller) { fitted[caller] = fit_a_line(caller + 1); });
  for (int caller = 0; caller < kCallers; ++caller) {
    EXPECT_GT(fitted[caller].at(0), 0);
    EXPECT_TRUE(near(fitted[caller], fit_a_line(caller + 1)));
  }
}

TEST_P(Concurrent, AnErrorReachesOnlyItsCaller) {
  const gr::Tensor logits = filled(gr::Spec({4096, 16}), 0);
  together([&](int caller) {
    const gr::Tensor labels = filled(gr::Spec({4096}, gr::DType::i64), 14 + caller);
    const auto loss = [&] {
      return values(gr::cross_entropy(gr::constant(logits), gr::constant(labels)));
    };
    EXPECT_TRUE(caller < 2 ? near(loss(), {std::log(16)}, 1e-5)
                           : fails(loss, {std::to_string(14 + caller)}));
  });
}

INSTANTIATE_TEST_SUITE_P(, Concurrent, testing::ValuesIn(kAllCallers),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace test
