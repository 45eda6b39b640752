#include <gradine/bench.h>

#include <cstring>

#include "check/sample.h"
#include "core/parallel.h"
#include "core/stopwatch.h"
#include "cpu/gemm/microkernel.h"
#include "gpu/engines/launch.h"
#include "gpu/kernels/spin.h"
#include "runtime/placement.h"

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

/// Work for a GPU is queued in batches of about a millisecond, so that the wait does not count.
double median_seconds(Device device, const Context& context, double budget,
                      const std::function<void()>& work) {
  if (device == Device::cpu) return median_seconds(budget, work);
  const auto batch = [&](int size) {
    for (int i = 0; i < size; ++i) work();
    gpu::synchronize(device, context.stream);
  };
  const double alone = median_seconds(0, [&] { batch(1); });
  const auto size = static_cast<int>(std::clamp(1e-3 / alone, 1.0, 100.0));
  return median_seconds(budget, [&] { batch(size); }) / size;
}

double gpu_peak_flops(const Context& context) {
  const Tensor sink = Tensor::empty(Spec({}, DType::f32, {}, context.device), context);
  const gpu::Spin spin{sink.mutable_data<float>()};
  const void* const code = gpu::code_of<gpu::Spin>(context.device);
  return gpu::Spin::kFlops / median_seconds(context.device, context, kLimitBudget, [&] {
           gpu::enqueue(gpu::back_end(context.device), code, &spin, gpu::Spin::kBlocks,
                        context.stream);
         });
}

}  // namespace

Timing time(const Case& what, const Context& context, double budget) {
  Context own = context;
  own.precision = what.precision;
  Case there = what;
  there.problem = placed(what.problem, context);
  const Plan plan(there.problem, own, what.implementation);
  const Signature signature = resolve(there.problem, what.precision);
  require_outputs(signature);
  Timing timing{.problem = there.to_string(), .implementation = plan.implementation()};
  if (signature.op->flops != nullptr) timing.flops = signature.op->flops(signature);

  std::vector<Tensor> inputs = sample_tensors(what, signature);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = moved_to(signature.inputs[i].device(), inputs[i], own);
  }
  std::vector<Tensor> outputs;
  for (const Spec& spec : plan.outputs())
    outputs.push_back(spec ? Tensor::zeros(spec, own) : Tensor());
  for (const Tensor& tensor : inputs) timing.bytes += static_cast<double>(tensor.size_bytes());
  for (const Tensor& tensor : outputs) timing.bytes += static_cast<double>(tensor.size_bytes());
  timing.seconds =
      median_seconds(device_of(signature), own, budget, [&] { plan.run(inputs, outputs); });
  return timing;
}

double peak_flops(const Context& context) {
  if (is_gpu(context.device)) return gpu_peak_flops(context);
  constexpr Index kRounds = 1 << 16;
  const Isa isa = usable_isas().front();
  const bool is_int16 = context.precision == Precision::fast && platform::cpu().fast_int16;
  const auto& kernel = is_int16 ? gemm::int16_microkernel(isa) : gemm::microkernel(DType::f32, isa);
  const auto spin = [&] { return kernel.spin(kRounds); };
  const Index tasks = Index{32} * thread_count(context);
  const double seconds = median_seconds(
      kLimitBudget, [&] { parallel_for(context, tasks, [&](Index, int) { spin(); }); });
  return spin() * static_cast<double>(tasks) / seconds;
}

double copy_bandwidth(double bytes, const Context& context) {
  require(bytes >= 0 && bytes < 0x1p62, "copy_bandwidth: bytes is {}, expected a size", bytes);
  const Spec spec({std::max<Index>(static_cast<Index>(bytes / 2), 1)}, DType::u8, {},
                  context.device);
  const Tensor from = Tensor::zeros(spec, context);
  const Tensor to = Tensor::zeros(spec, context);
  const Index share = std::max(ceil_div(spec.count(), thread_count(context)), kTaskElements);
  const double seconds = median_seconds(context.device, context, kLimitBudget, [&] {
    if (is_gpu(context.device)) {
      return gpu::back_end(context.device)
          .copy(to.mutable_data(), from.data(), spec.count(), context.stream);
    }
    parallel_for(context, ceil_div(spec.count(), share), [&](Index task, int) {
      const Index begin = task * share;
      std::memcpy(to.mutable_data<std::uint8_t>() + begin, from.data<std::uint8_t>() + begin,
                  std::min(share, spec.count() - begin));
    });
  });
  return 2 * static_cast<double>(spec.count()) / seconds;
}

}  // namespace gradine::check
