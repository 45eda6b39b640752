// Plans as C functions, for benchmarks that time us beside a Python library. See bridge.py.
#include <gradine/bench.h>

#include <exception>

namespace gr = gradine;

struct BridgePlan {
  BridgePlan(const gr::check::Case& what, int threads)
      : inputs(what.problem.inputs),
        plan(what.problem, {.threads = threads, .precision = what.precision}, what.implementation),
        problem(plan.to_string()),
        scratch(plan.scratch_bytes()) {}

  std::vector<gr::Spec> inputs;
  gr::Plan plan;
  std::string problem;
  std::vector<std::byte> scratch;
};

namespace {

/// Returns null, or the message of the exception, which lasts until the next one.
template <class Action>
const char* attempt(const Action& action) {
  thread_local std::string message;
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

/// Takes a pointer for each spec that is not left out.
std::vector<gr::Tensor> wrap(const std::vector<gr::Spec>& specs, void* const*& pointers) {
  std::vector<gr::Tensor> tensors(specs.size());
  for (std::size_t i = 0; i < specs.size(); ++i) {
    if (specs[i]) tensors[i] = gr::Tensor::wrap(*pointers++, specs[i]);
  }
  return tensors;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

/// This and `bridge_run` return null, or the message of an error.
const char* bridge_plan(const char* problem, int threads, BridgePlan** plan) {
  return attempt([&] { *plan = new BridgePlan(problem, threads); });
}

/// `pointers` has the inputs and then the outputs, as `bridge_problem` lists them.
const char* bridge_run(BridgePlan* plan, void* const* pointers) {
  return attempt([&] {
    const std::vector<gr::Tensor> inputs = wrap(plan->inputs, pointers);
    plan->plan.run(inputs, wrap(plan->plan.outputs(), pointers), plan->scratch);
  });
}

/// The problem string, with everything that was deduced.
const char* bridge_problem(const BridgePlan* plan) { return plan->problem.c_str(); }

int bridge_output_count(const BridgePlan* plan) {
  int count = 0;
  for (const gr::Spec& spec : plan->plan.outputs()) count += spec ? 1 : 0;
  return count;
}

void bridge_free(BridgePlan* plan) { delete plan; }

double bridge_peak_flops(int threads) { return gr::check::peak_flops({.threads = threads}); }

double bridge_copy_bandwidth(double bytes, int threads) {
  return gr::check::copy_bandwidth(bytes, {.threads = threads});
}
}
#pragma GCC visibility pop
