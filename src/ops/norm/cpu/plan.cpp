#include "ops/norm/cpu/plan.h"

#include "ops/norm/cpu/by_rows.h"
#include "ops/norm/cpu/channels_backward.h"
#include "ops/norm/cpu/channels_forward.h"

namespace gradine::norm {

template <class T>
void Cpu<T>::batch(Planner& plan) {
  using namespace forward;
  const auto& options = plan.options<BatchNormOptions>();
  const auto grouping = Grouping<T>::of_batch(plan, forward_dtype(plan));
  const Index channels = grouping.channels();
  const Buffer x = grouping.input(plan, kX);
  const Buffer statistics = array_of<Statistics>(plan, channels);
  std::vector<Pass> passes;
  if (options.training) {
    passes.push_back(measuring(plan, grouping, x, statistics));
  } else {
    const Buffer mean = plan.input(kRunningMean, dtype_of<T>());
    const Buffer variance = plan.input(kRunningVariance, dtype_of<T>());
    plan.step([=](const Run& run) {
      std::transform(run.data<T>(mean), run.data<T>(mean) + channels, run.data<T>(variance),
                     run.data<Statistics>(statistics), [](T m, T v) { return Statistics{m, v}; });
    });
  }
  passes.push_back(normalizing(plan, grouping, x, statistics, options.epsilon));
  grouping.add_passes(plan, passes);
  add_running_updates<T>(plan, statistics, x.count() / std::max<Index>(channels, 1),
                         options.training ? std::optional(options.momentum) : std::nullopt);
}

template <class T>
void Cpu<T>::batch_backward(Planner& plan) {
  add_gradients(plan, Grouping<T>::of_batch(plan, backward_dtype(plan)),
                !plan.options<BatchNormOptions>().training);
}

template <class T>
void Cpu<T>::group(Planner& plan) {
  const double epsilon = plan.options<GroupNormOptions>().epsilon;
  if (const auto rows = Rows::of_groups(plan))
    return add_row_normalization<T>(plan, *rows, epsilon);
  const auto grouping = Grouping<T>::of_images(plan, forward_dtype(plan));
  const Buffer x = grouping.input(plan, forward::kX);
  const Buffer statistics = array_of<Statistics>(plan, grouping.statistic_count());
  grouping.add_passes(plan, {measuring(plan, grouping, x, statistics),
                             normalizing(plan, grouping, x, statistics, epsilon)});
}

template <class T>
void Cpu<T>::group_backward(Planner& plan) {
  if (const auto rows = Rows::of_groups(plan)) return add_row_gradients<T>(plan, *rows);
  add_gradients(plan, Grouping<T>::of_images(plan, backward_dtype(plan)), false);
}

template <class T>
void Cpu<T>::layer(Planner& plan) {
  const Rows rows = Rows::of_layers(plan);
  const double epsilon = plan.options<LayerNormOptions>().epsilon;
  if (rows.columns > 0) return add_row_normalization<T>(plan, rows, epsilon);
  plan.fill(0, plan.output(forward::kMean));
  plan.fill(inverse_deviation_of(0, epsilon), plan.output(forward::kInverseDeviation));
}

template <class T>
void Cpu<T>::layer_backward(Planner& plan) {
  add_row_gradients<T>(plan, Rows::of_layers(plan));
}

template <class T>
void Cpu<T>::rms(Planner& plan) {
  const Rows rows = Rows::of_layers(plan, false);
  const double epsilon = plan.options<LayerNormOptions>().epsilon;
  if (rows.columns > 0) return add_row_normalization<T>(plan, rows, epsilon);
  plan.fill(inverse_deviation_of(0, epsilon), plan.output(norm::rms::kResultInverse));
}

template <class T>
void Cpu<T>::rms_backward(Planner& plan) {
  add_row_gradients<T>(plan, Rows::of_layers(plan, false));
}

template struct Cpu<float>;
template struct Cpu<double>;

}  // namespace gradine::norm
