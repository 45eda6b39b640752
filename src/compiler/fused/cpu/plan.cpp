// Each fused kernel calls the microkernels of the operators that it stands for, in turn, on pieces
// that stay in L1.
#include "compiler/fused/cpu/microkernels.h"
#include "cpu/engines/map.h"
#include "ops/norm/cpu/channels_backward.h"
#include "ops/norm/cpu/channels_forward.h"

namespace gradine::fused {
namespace {

/// Adds the step that sets each channel's map from x to what the activation takes. The forward and
/// the backward kernel make it alike, so they agree on which side of a kink an element falls.
template <class T>
Buffer add_affines(Planner& plan) {
  const Index channels = plan.input(kX).shape()[1];
  const Buffer scale = norm::input_or<T>(plan, kScale, channels, 1);
  const Buffer bias = norm::input_or<T>(plan, kBias, channels, 0);
  const Buffer mean = plan.input(kMean, dtype_of<T>());
  const Buffer inverse = plan.input(kInverseDeviation, dtype_of<T>());
  const Buffer affines = array_of<norm::Affine<T>>(plan, channels);
  plan.step([=](const Run& run) {
    const auto [scales, biases, means, inverses] =
        std::array{run.data<T>(scale), run.data<T>(bias), run.data<T>(mean), run.data<T>(inverse)};
    auto* const results = run.data<norm::Affine<T>>(affines);
    for (Index c = 0; c < channels; ++c)
      results[c] = {means[c], scales[c] * inverses[c], biases[c], 1};
  });
  return affines;
}

}  // namespace

template <class T>
void Cpu<T>::chain(Planner& plan) {
  const std::vector<Stage>& stages = plan.options<ChainOptions>().stages;
  std::vector<MapKernel<T>*> microkernels;
  microkernels.reserve(stages.size());
  for (const Stage& stage : stages)
    microkernels.push_back(activation_of<T>(plan, stage.formula).microkernel);
  const auto apply = [stages, microkernels](const MapSpan<T>& span) {
    alignas(kCacheLine) std::array<T, kMapTileBytes / sizeof(T)> previous;
    for (std::size_t i = 0; i < stages.size(); ++i) {
      std::array<const T*, kMaxRank> inputs{};
      std::ranges::transform(stages[i].operands, inputs.begin(), [&](Index operand) {
        return operand == Stage::kPrevious ? previous.data() : span.inputs[operand];
      });
      T* const result = i + 1 < stages.size() ? previous.data() : span.outputs[0];
      microkernels[i]({inputs.data(), &result, span.size, stages[i].formula.constants});
    }
  };
  std::vector<Buffer> inputs(plan.signature().inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = plan.input(i).count() == 1 ? plan.input(i, dtype_of<T>()) : plan.input(i);
  }
  add_map<T>(plan, apply, inputs, {plan.output(0)});
}

template <class T>
void Cpu<T>::normalize(Planner& plan) {
  const Formula& activation = plan.options<NormalizeOptions>().activation;
  const auto grouping = norm::Grouping<T>::of_batch(plan, true);
  const Buffer x = plan.input(kX, dtype_of<T>(), grouping.layout);
  const Buffer addend = plan.input(kOther, dtype_of<T>(), grouping.layout);
  const Buffer y = plan.output(0, dtype_of<T>(), grouping.layout);
  const Buffer affines = add_affines<T>(plan);
  const auto function = activation_of<T>(plan, activation);
  plan.step([=](const Run& run) {
    grouping.sweep.activate(run.context(), run.data<T>(x), run.data<T>(addend),
                            run.data<norm::Affine<T>>(affines), function, run.data<T>(y));
  });
}

template <class T>
void Cpu<T>::normalize_backward(Planner& plan) {
  const auto& [activation, training] = plan.options<NormalizeOptions>();
  const norm::GatePlan<T> gate{add_affines<T>(plan),
                               activation_of<T>(plan, gradient_of(activation))};
  norm::add_gradients(plan, norm::Grouping<T>::of_batch(plan, true), !training, gate);
}

template struct Cpu<float>;
template struct Cpu<double>;

}  // namespace gradine::fused
