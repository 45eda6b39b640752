#include "ops/norm/gpu/plan.h"

#include <utility>

#include "compiler/fused/fused.h"
#include "compiler/fused/gpu/kernels.h"
#include "gpu/engines/map.h"

namespace gradine::fused {
namespace {

/// As many stages as fit take one launch. The result of those is an input of the next launch.
template <class T>
void plan_gpu_chain(Planner& plan) {
  using Links = gpu::ChainLinks<T>;
  const Buffer y = plan.output(0);
  Links links;
  Buffer previous;
  // The numbers of the chain's inputs that this launch reads, where `kPrevious` is `previous`.
  std::vector<Index> ports;
  const auto finish = [&](const Buffer& result) {
    std::vector<Buffer> inputs(Links::kInputs);
    std::ranges::transform(ports, inputs.begin(), [&](Index port) {
      return port == Stage::kPrevious ? previous : plan.input(port);
    });
    gpu::add_map(plan, std::exchange(links, {}), inputs, {result});
    previous = result;
    ports.clear();
  };
  for (const Stage& stage : plan.options<ChainOptions>().stages) {
    const auto is_new = [&](Index operand) {
      return operand != Stage::kPrevious && std::ranges::count(ports, operand) == 0;
    };
    if (links.count == Links::kMostStages ||
        ports.size() + std::ranges::count_if(stage.operands, is_new) > Links::kInputs) {
      finish(plan.temporary(Spec(y.shape(), dtype_of<T>(), Layout::ordered(memory_order(y)))));
    }
    typename Links::Stage own{gpu::KeyedFormula<T>::of(stage.formula)};
    for (int i = 0; const Index operand : stage.operands) {
      const bool is_in_registers = operand == Stage::kPrevious && links.count > 0;
      if (!is_in_registers && std::ranges::count(ports, operand) == 0) ports.push_back(operand);
      own.operands.at(i++) =
          is_in_registers ? Links::kPrevious
                          : static_cast<int>(std::ranges::find(ports, operand) - ports.begin());
    }
    links.stages[links.count++] = own;
  }
  finish(y);
}

/// Returns a function that binds the norm's parameters and statistics when the plan runs.
template <class T>
auto known_norm(Planner& plan) {
  const auto input = [&](std::size_t port) {
    return gpu::readable<T>(plan, plan.input(port), Layout());
  };
  return [buffers = std::array{input(kScale), input(kBias), input(kMean),
                               input(kInverseDeviation)}](const Run& run) {
    return gpu::KnownNorm<T>{gpu::reals<T>(run, buffers[0]), gpu::reals<T>(run, buffers[1]),
                             gpu::reals<T>(run, buffers[2]), gpu::reals<T>(run, buffers[3])};
  };
}

template <class T>
void plan_gpu_normalize(Planner& plan) {
  const Formula& activation = plan.options<NormalizeOptions>().activation;
  gpu::NormPlan<T> steps(plan);
  const gpu::ChannelSweep sweep = steps.of_batch();
  const Buffer addend = steps.data_input(kOther);
  const Buffer y = steps.data_output();
  gpu::launch(plan, sweep.blocks(),
              [=, x = steps.x(), norm = known_norm<T>(plan), activates = !activation.name.empty(),
               formula = gpu::KeyedFormula<T>::of(activation)](const Run& run) {
                return gpu::NormalizeAndActivate<T>{sweep,
                                                    norm(run),
                                                    activates,
                                                    formula,
                                                    gpu::reals<T>(run, x),
                                                    gpu::reals<T>(run, addend),
                                                    gpu::reals<T>(run, y)};
              });
}

template <class T>
void plan_gpu_normalize_backward(Planner& plan) {
  const auto& options = plan.options<NormalizeOptions>();
  const auto gradient = gpu::KeyedFormula<T>::of(gradient_of(options.activation));
  gpu::NormPlan<T> steps(plan);
  steps.differentiate(steps.of_batch(), options.training,
                      [=, norm = known_norm<T>(plan)](const Run& run) {
                        return gpu::ActivationGate<T>{norm(run), gradient};
                      });
}

}  // namespace

std::vector<gpu::Entry> gpu_entries() {
  const auto chain = [](Planner& plan) {
    (plan.output(0).dtype() == DType::f64 ? plan_gpu_chain<double> : plan_gpu_chain<float>)(plan);
  };
  return {
      {"chain", {"map", chain}},
      {"batch_statistics",
       {"strands", by_type(gpu::NormPlan<float>::batch, gpu::NormPlan<double>::batch)}},
      {"normalize", {"strands", by_type(plan_gpu_normalize<float>, plan_gpu_normalize<double>)}},
      {"normalize_backward",
       {"strands",
        by_type(plan_gpu_normalize_backward<float>, plan_gpu_normalize_backward<double>)}}};
}

}  // namespace gradine::fused
