#include "race.h"

#include <gradine/ops/layout.h>

#include <chrono>
#include <cmath>
#include <random>

namespace gradine::bench {
namespace {

/// Normal values. They repeat after a large prime, since drawing all would outlast the race.
Tensor random_tensor(const Spec& spec) {
  constexpr std::int64_t kPeriod = 100'003;
  static std::mt19937 engine;
  std::normal_distribution<float> normal;
  const Tensor tensor = Tensor::empty(Spec(spec.shape(), DType::f32, spec.layout()));
  float* const values = tensor.mutable_data<float>();
  for (std::int64_t i = 0; i < tensor.count(); ++i) {
    values[i] = i < kPeriod ? normal(engine) : values[i - kPeriod];
  }
  return spec.dtype() == DType::f32 ? tensor : ops::reorder(tensor, spec);
}

double distance(const Tensor& got, const Tensor& expected) {
  const Spec wide(got.shape(), DType::f32, got.layout());
  const Tensor a = ops::reorder(got, wide);
  const Tensor b = ops::reorder(expected, wide);
  const float* const first = a.data<float>();
  const float* const second = b.data<float>();
  double error = 0;
  double size = 0;
  for (std::int64_t i = 0; i < wide.count(); ++i) {
    error += std::pow(first[i] - second[i], 2);
    size += std::pow(second[i], 2);
  }
  return std::sqrt(error / size);
}

/// Our side of a pass, with its tensors.
struct Ours {
  Ours(const Layer& layer, Pass pass, const Rules& rules)
      : problem(check::Case(layer.problems(rules.dtype)[static_cast<int>(pass)]).problem),
        implementation(rules.implementation) {
    for (const Spec& spec : problem.inputs) inputs.push_back(spec ? random_tensor(spec) : Tensor());
  }

  Runner runner(const Context& context = {}) const {
    const Plan plan(problem, context, implementation);
    const auto bytes = static_cast<std::int64_t>(plan.scratch_bytes());
    const Tensor scratch = Tensor::empty(Spec({bytes}, DType::u8));
    std::vector<Tensor> outputs;
    for (const Spec& spec : plan.outputs())
      outputs.push_back(spec ? Tensor::empty(spec) : Tensor());
    const auto run = [plan, given = inputs, outputs, scratch] {
      plan.run(given, outputs,
               {static_cast<std::byte*>(scratch.mutable_data()), plan.scratch_bytes()});
    };
    return {plan.implementation(), run, [outputs] { return outputs[0]; }, plan.scratch_bytes()};
  }

  Problem problem;
  std::string implementation;
  std::vector<Tensor> inputs;
};

double seconds_of(const Runner& runner) {
  const auto start = std::chrono::steady_clock::now();
  runner.run();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// With `twice`, each turn is two runs, of which the second counts.
std::vector<Entry> take_turns(const std::vector<Runner>& runners, double budget,
                              bool twice = false) {
  std::vector<std::vector<double>> times(runners.size());
  for (double spent = 0; times[0].size() < 3 || spent < budget;) {
    for (std::size_t i = 0; i < runners.size(); ++i) {
      if (twice) runners[i].run();
      spent += times[i].emplace_back(seconds_of(runners[i]));
    }
  }
  std::vector<Entry> entries;
  for (std::size_t i = 0; i < runners.size(); ++i) {
    std::ranges::sort(times[i]);
    entries.push_back(
        {runners[i].implementation, times[i][times[i].size() / 2], runners[i].scratch_bytes});
  }
  return entries;
}

/// Warms them up, and leaves the fastest.
void keep_fastest(std::vector<Runner>& runners, double budget) {
  for (const Runner& runner : runners) runner.run();
  if (runners.size() < 2) return;
  const std::vector<Entry> heat = take_turns(runners, budget);
  runners = {runners[std::ranges::min_element(heat, {}, &Entry::seconds) - heat.begin()]};
}

/// oneDNN's threads spin between its runs, and would take the cores from a second pool.
Context on_openmp_threads() {
  return {.parallel_for = [](int count, const std::function<void(int)>& job) {
#pragma omp parallel for schedule(static, 1)
    for (int i = 0; i < count; ++i) job(i);
  }};
}

std::vector<Runner> rivals_of(const Ours& ours, const Spec& output, Layer layer, Pass pass,
                              const Rules& rules) {
  if (rules.rival == Rival::onednn) return onednn_runners(layer, pass, ours.inputs, output);
  if (rules.rival == Rival::one_thread) return {ours.runner({.threads = 1})};
  layer.x[0] *= 10;
  return {Ours(layer, pass, rules).runner()};
}

}  // namespace

Outcome race(const Layer& layer, Pass pass, const Rules& rules) {
  const Ours ours(layer, pass, rules);
  const Runner own = ours.runner(rules.rival == Rival::onednn ? on_openmp_threads() : Context());
  own.run();
  std::vector<Runner> rivals = rivals_of(ours, own.result(), layer, pass, rules);
  if (rivals.empty()) return {take_turns({own}, rules.budget)[0], {}};
  keep_fastest(rivals, rules.budget / 4);

  double difference = 0;
  if (rules.rival != Rival::tenfold_batch) {
    // Wider than our bounds, since oneDNN adds up a weight gradient in one accumulator.
    const double tolerance = rules.dtype == "f32" ? 1e-4 : 2e-2;
    difference = distance(own.result(), rivals[0].result());
    if (!(difference <= tolerance)) {
      throw std::runtime_error(fmt::format("{}: the results of {} and {} differ by {:.1e}",
                                           layer.name, own.implementation, rivals[0].implementation,
                                           difference));
    }
  }
  // The cores that one thread leaves idle are slow to wake, as they never are in a training loop.
  const std::vector<Entry> entries =
      take_turns({own, rivals[0]}, rules.budget, rules.rival == Rival::one_thread);
  return {entries[0], entries[1], difference};
}

}  // namespace gradine::bench
