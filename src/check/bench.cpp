#include <gradine/bench.h>

#include <cstring>

#include "check/sample.h"
#include "core/parallel.h"
#include "core/stopwatch.h"
#include "simd/gemm.h"

namespace gradine::check {
namespace {

constexpr double kLimitBudget = 0.2;

double median_seconds(double budget, const std::function<void()>& work) {
  work();
  std::vector<double> times;
  for (const Stopwatch total; times.size() < 3 || total.seconds() < budget;) {
    const Stopwatch one;
    work();
    times.push_back(one.seconds());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

Timing time(const Case& what, const Context& context, double budget) {
  Context own = context;
  own.precision = what.precision;
  const Plan plan(what.problem, own, what.implementation);
  const Signature signature = resolve(what.problem, what.precision);
  Timing timing{.problem = what.to_string(), .implementation = plan.implementation()};
  if (signature.op->flops != nullptr) timing.flops = signature.op->flops(signature);

  const std::vector<Tensor> inputs = sample_tensors(what, signature);
  std::vector<Tensor> outputs;
  for (const Spec& spec : plan.outputs()) outputs.push_back(spec ? Tensor::zeros(spec) : Tensor());
  for (const Tensor& tensor : inputs) timing.bytes += static_cast<double>(tensor.size_bytes());
  for (const Tensor& tensor : outputs) timing.bytes += static_cast<double>(tensor.size_bytes());
  timing.seconds = median_seconds(budget, [&] { plan.run(inputs, outputs); });
  return timing;
}

double peak_flops(const Context& context) {
  constexpr Index kRounds = 1 << 16;
  const auto spin = GemmKernels<float>::get(usable_isas().front()).spin;
  const Index tasks = Index{32} * thread_count(context);
  const double seconds = median_seconds(
      kLimitBudget, [&] { parallel_for(context, tasks, [&](Index, int) { spin(kRounds); }); });
  return spin(kRounds) * static_cast<double>(tasks) / seconds;
}

double copy_bandwidth(double bytes, const Context& context) {
  require(bytes >= 0 && bytes < 0x1p62, "copy_bandwidth: bytes is {}, expected a size", bytes);
  const Spec spec({std::max<Index>(static_cast<Index>(bytes / 2), 1)}, DType::u8);
  const Tensor from = Tensor::zeros(spec, context);
  const Tensor to = Tensor::zeros(spec, context);
  const Index share = std::max(ceil_div(spec.count(), thread_count(context)), kTaskElements);
  const double seconds = median_seconds(kLimitBudget, [&] {
    parallel_for(context, ceil_div(spec.count(), share), [&](Index task, int) {
      const Index begin = task * share;
      std::memcpy(to.mutable_data<std::uint8_t>() + begin, from.data<std::uint8_t>() + begin,
                  std::min(share, spec.count() - begin));
    });
  });
  return 2 * static_cast<double>(spec.count()) / seconds;
}

}  // namespace gradine::check
