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

/// Calls `run(i, operands, result)` for each stage. All but the last put their result in
/// `previous`.
template <class Input, class Output, class RunStage>
void run_stages(const std::vector<Stage>& stages, const Input* inputs, Output previous,
                Output output, const RunStage& run) {
  for (std::size_t i = 0; i < stages.size(); ++i) {
    std::array<Input, kMaxRank> operands;
    std::ranges::transform(stages[i].operands, operands.begin(), [&](Index operand) -> Input {
      return operand == Stage::kPrevious ? previous : inputs[operand];
    });
    run(i, operands.data(), i + 1 < stages.size() ? previous : output);
  }
}

}  // namespace

template <class T>
void Cpu<T>::chain(Planner& plan) {
  const std::vector<Stage>& stages = plan.options<ChainOptions>().stages;
  std::vector<const typename ElementwiseKernels<T>::Entry*> entries;
  entries.reserve(stages.size());
  for (const Stage& stage : stages)
    entries.push_back(&ElementwiseKernels<T>::get(plan.isa())[stage.formula.name]);
  const auto apply = [stages, entries](const MapSpan<T>& span) {
    alignas(kCacheLine) std::array<T, kMapTileBytes / sizeof(T)> previous;
    run_stages(
        stages, span.inputs, previous.data(), span.outputs[0],
        [&](std::size_t i, const T* const* inputs, T* result) {
          entries[i]->microkernels[0]({inputs, &result, span.size, stages[i].formula.constants});
        });
  };
  const auto convert_and_apply = [stages, entries](const ConvertingSpan& span) {
    alignas(kCacheLine) std::array<std::byte, kMapTileBytes> previous;
    run_stages(stages, span.inputs, TypedElements{previous.data(), DType::f32}, span.output,
               [&](std::size_t i, const TypedElements* inputs, TypedElements result) {
                 entries[i]->converting({inputs, result, span.size});
               });
  };
  const bool converts =
      std::ranges::all_of(entries, [](auto* entry) { return entry->converting != nullptr; });
  std::vector<Buffer> inputs(plan.signature().inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = plan.input(i).count() == 1 ? plan.input(i, dtype_of<T>()) : plan.input(i);
  }
  add_map<T>(plan, apply, inputs, {plan.output(0)}, {},
             converts ? convert_and_apply : AnyConvertingKernel());
}

template <class T>
void Cpu<T>::normalize(Planner& plan) {
  const Formula& activation = plan.options<NormalizeOptions>().activation;
  const DType dtype = shared_dtype(plan.input(kX), plan.input(kOther), plan.output(0));
  const auto grouping = norm::Grouping<T>::of_batch(plan, dtype, true);
  const Buffer x = grouping.input(plan, kX);
  const Buffer addend = grouping.input(plan, kOther);
  const Buffer y = grouping.output(plan, 0);
  const Buffer affines = add_affines<T>(plan);
  const auto function = activation_of<T>(plan, activation);
  plan.step([=](const Run& run) {
    grouping.sweep.activate(run.context(), run.data<void>(x), run.data<void>(addend),
                            run.data<norm::Affine<T>>(affines), function, run.data<void>(y));
  });
}

template <class T>
void Cpu<T>::normalize_backward(Planner& plan) {
  const auto& [activation, training] = plan.options<NormalizeOptions>();
  const norm::GatePlan<T> gate{add_affines<T>(plan),
                               activation_of<T>(plan, gradient_of(activation))};
  // A costly gradient is kept in the type of dx. Of a channel with only a few values, the
  // statistics take most of it away again, and its rounding would be much of what remains.
  constexpr Index kFewValues = 16;
  const Spec x = plan.input(kX);
  const bool cancels =
      training && gate.gradient.is_costly() && x.count() < kFewValues * x.shape()[1];
  const DType dtype = cancels ? dtype_of<T>() : norm::backward_dtype(plan);
  norm::add_gradients(plan, norm::Grouping<T>::of_batch(plan, dtype, true), !training, gate);
}

template struct Cpu<float>;
template struct Cpu<double>;

}  // namespace gradine::fused
