// The steps of batch and group norm, forward.
#pragma once

#include "ops/norm/buffers.h"
#include "ops/norm/grouping.h"
#include "runtime/array_of.h"

namespace gradine::norm {

/// The mean and the biased variance of one group.
struct Statistics {
  double mean;
  double variance;
};

/// The pass that sets each group's `Statistics` from the data.
template <class T>
Pass measuring(Planner& plan, const Grouping<T>& grouping, const Buffer& x,
               const Buffer& statistics) {
  const Buffer partials = array_of<Moments>(plan, grouping.sweep.tiles.partial_count());
  return [=](const Run& run, const Scope& scope) {
    auto* const parts = run.data<Moments>(partials);
    auto* const results = run.data<Statistics>(statistics);
    grouping.sweep.moments(scope, run.data<void>(x), parts);
    grouping.for_groups(scope, [&](const Group& group) {
      Moments moments;
      for (Index c = group.begin; c < group.end; ++c) {
        moments += grouping.sweep.tiles.total(parts, group.set, c);
      }
      results[group.number] = {moments.mean(), moments.variance()};
    });
  };
}

/// The pass that sets `y` and the saved statistics.
template <class T>
Pass normalizing(Planner& plan, const Grouping<T>& grouping, const Buffer& x,
                 const Buffer& statistics, double epsilon) {
  using namespace forward;
  const Buffer scale = input_or<T>(plan, kScale, grouping.channels(), 1);
  const Buffer bias = input_or<T>(plan, kBias, grouping.channels(), 0);
  const Buffer y = grouping.output(plan, kY);
  const Buffer mean = output_or_scratch<T>(plan, kMean, grouping.statistic_count());
  const Buffer inverse = output_or_scratch<T>(plan, kInverseDeviation, grouping.statistic_count());
  const Buffer coefficients = array_of<Affine<T>>(plan, grouping.coefficient_count());
  return [=](const Run& run, const Scope& scope) {
    const auto* const given = run.data<Statistics>(statistics);
    const T* const scales = run.data<T>(scale);
    const T* const biases = run.data<T>(bias);
    T* const means = run.data<T>(mean);
    T* const inverses = run.data<T>(inverse);
    auto* const affines = run.data<Affine<T>>(coefficients);
    grouping.for_groups(scope, [&](const Group& group) {
      const Statistics own = given[group.number];
      const double r = inverse_deviation_of(own.variance, epsilon);
      means[group.number] = own.mean;
      inverses[group.number] = r;
      for (Index c = group.begin; c < group.end; ++c) {
        affines[group.row + c] = normalizer<T>(own.mean, scales[c] * r, biases[c]);
      }
    });
    if (y) grouping.sweep.map(scope, run.data<void>(x), nullptr, affines, run.data<void>(y));
  };
}

/// Adds the steps that move the running statistics towards those of a batch of `count` values a
/// channel. Without a momentum, they stay as they are.
template <class T>
void add_running_updates(Planner& plan, const Buffer& statistics, Index count,
                         std::optional<double> momentum) {
  const auto add = [&](std::size_t input, std::size_t output, double Statistics::* member,
                       double factor) {
    if (!plan.output(output)) return;
    const Buffer running = plan.input(input, dtype_of<T>());
    const Buffer next = plan.output(output, dtype_of<T>());
    if (!momentum) return plan.copy(running, next);
    plan.step([=, share = *momentum](const Run& run) {
      const auto* const batch = run.data<Statistics>(statistics);
      const T* const before = run.data<T>(running);
      T* const after = run.data<T>(next);
      for (Index c = 0, channels = next.count(); c < channels; ++c) {
        after[c] = (1 - share) * before[c] + share * factor * (batch[c].*member);
      }
    });
  };
  const double unbiased =
      static_cast<double>(count) / static_cast<double>(std::max<Index>(count - 1, 1));
  add(forward::kRunningMean, forward::kNextMean, &Statistics::mean, 1);
  add(forward::kRunningVariance, forward::kNextVariance, &Statistics::variance, unbiased);
}

}  // namespace gradine::norm
