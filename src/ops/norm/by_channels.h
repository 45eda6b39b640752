// Batch norm is group norm with one set of statistics for all images and one channel a group. Both
// take two passes each way: one for sums, and one that maps the elements.
#pragma once

#include <gradine/ops/norm.h>

#include <utility>

#include "ops/array_of.h"
#include "ops/norm/buffers.h"
#include "ops/norm/sweep.h"

namespace gradine::norm {

/// The time of a channel's or a partial sum's scalar arithmetic, in elements of a pass.
inline constexpr Index kScalarCost = 16;

/// Consecutive channels of one set that share their statistics.
struct Group {
  Index number;  ///< Among the statistics.
  Index set;
  Index begin;
  Index end;
  Index row;  ///< Where the set begins in an array of [sets, channels].
};

/// How one problem's data is swept and grouped.
template <class T>
struct Grouping {
  static Grouping of_batch(const Planner& plan, bool channels_last = false) {
    const Spec x = plan.input(0);
    return {x, 1, x.shape()[0], x.shape()[1], !channels_last && channels_first(x), plan.isa()};
  }
  static Grouping of_images(const Planner& plan) {
    const Spec x = plan.input(0);
    return {x,         x.shape()[0], 1, plan.options<GroupNormOptions>().groups, channels_first(x),
            plan.isa()};
  }

  Index channels() const { return sweep.tiles.extents().channels; }
  Index group_size() const { return channels() / std::max<Index>(groups, 1); }
  Index coefficient_count() const { return sweep.tiles.extents().sets * channels(); }
  Index statistic_count() const { return sweep.tiles.extents().sets * groups; }

  template <class Visit>
  void for_groups(const Run& run, const Visit& visit) const {
    const Index size = group_size();
    const Index cost = size * (sweep.tiles.parts() + 1) * kScalarCost;
    parallel_ranges(run.context(), statistic_count(), cost, [&](Index begin, Index end) {
      Index set = begin / groups;
      Index first = begin % groups * size;
      for (Index number = begin; number < end; ++number) {
        visit(Group{number, set, first, first + size, set * channels()});
        first += size;
        if (first < channels()) continue;
        first = 0;
        ++set;
      }
    });
  }

  Layout layout;
  Sweep<T> sweep;
  Index groups;

 private:
  Grouping(const Spec& x, Index sets, Index images, Index groups_of_set, bool planar, Isa isa)
      : layout(planar ? Layout() : Layout::channels_last(x.rank())),
        sweep(extents_for(x, sets, images, planar), isa),
        groups(groups_of_set) {}

  static Extents extents_for(const Spec& x, Index sets, Index images, bool planar) {
    const Index positions = part_of(x.shape(), 2).product();
    if (planar) return {sets, images, x.shape()[1], positions};
    return {sets, images * positions, x.shape()[1], 1};
  }
};

/// A `Gate` at plan time. By default there is none.
template <class T>
struct GatePlan {
  Buffer affines{};
  Activation<T> gradient{};
  Buffer result{};

  Gate<T> in(const Run& run) const {
    return {run.data<Affine<T>>(affines), gradient, run.data<T>(result)};
  }
};

/// The mean and the biased variance of one group.
struct Statistics {
  double mean;
  double variance;
};

/// Adds the steps that set each group's `Statistics` from the data.
template <class T>
void add_statistics(Planner& plan, const Grouping<T>& grouping, const Buffer& x,
                    const Buffer& statistics) {
  const Buffer partials = array_of<Moments>(plan, grouping.sweep.tiles.partial_count());
  plan.step([=](const Run& run) {
    auto* const parts = run.data<Moments>(partials);
    auto* const results = run.data<Statistics>(statistics);
    grouping.sweep.moments(run.context(), run.data<T>(x), parts);
    grouping.for_groups(run, [&](const Group& group) {
      Moments moments;
      for (Index c = group.begin; c < group.end; ++c) {
        moments += grouping.sweep.tiles.total(parts, group.set, c);
      }
      results[group.number] = {moments.mean(), moments.variance()};
    });
  });
}

/// Adds the steps that set `y` and the saved statistics.
template <class T>
void add_normalization(Planner& plan, const Grouping<T>& grouping, const Buffer& x,
                       const Buffer& statistics, double epsilon) {
  using namespace forward;
  const Buffer scale = input_or<T>(plan, kScale, grouping.channels(), 1);
  const Buffer bias = input_or<T>(plan, kBias, grouping.channels(), 0);
  const Buffer y = plan.output(kY, dtype_of<T>(), grouping.layout);
  const Buffer mean = output_or_scratch<T>(plan, kMean, grouping.statistic_count());
  const Buffer inverse = output_or_scratch<T>(plan, kInverseDeviation, grouping.statistic_count());
  const Buffer coefficients = array_of<Affine<T>>(plan, grouping.coefficient_count());
  plan.step([=](const Run& run) {
    const auto* const given = run.data<Statistics>(statistics);
    const T* const scales = run.data<T>(scale);
    const T* const biases = run.data<T>(bias);
    T* const means = run.data<T>(mean);
    T* const inverses = run.data<T>(inverse);
    auto* const affines = run.data<Affine<T>>(coefficients);
    grouping.for_groups(run, [&](const Group& group) {
      const Statistics own = given[group.number];
      const double r = inverse_deviation_of(own.variance, epsilon);
      means[group.number] = own.mean;
      inverses[group.number] = r;
      for (Index c = group.begin; c < group.end; ++c) {
        affines[group.row + c] = normalizer<T>(own.mean, scales[c] * r, biases[c]);
      }
    });
    if (y) grouping.sweep.map(run.context(), run.data<T>(x), nullptr, affines, run.data<T>(y));
  });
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

/// Adds the step that sums the `Slopes` of each set and channel, and returns them.
template <class T>
Buffer add_slopes(Planner& plan, const Grouping<T>& grouping, const Saved& saved,
                  const GatePlan<T>& gate) {
  const Buffer centers = array_of<T>(plan, grouping.coefficient_count());
  const Buffer partials = array_of<Slopes>(plan, grouping.sweep.tiles.partial_count());
  const Buffer totals = array_of<Slopes>(plan, grouping.coefficient_count());
  plan.step([=](const Run& run) {
    const T* const means = run.data<T>(saved.mean);
    T* const spread = run.data<T>(centers);
    auto* const parts = run.data<Slopes>(partials);
    auto* const slopes = run.data<Slopes>(totals);
    const Index size = grouping.group_size();
    for (Index i = 0; i < grouping.statistic_count(); ++i)
      std::fill_n(spread + i * size, size, means[i]);
    grouping.sweep.slopes(run.context(), run.data<T>(saved.x), run.data<T>(saved.dy), spread,
                          gate.in(run), parts);
    grouping.for_groups(run, [&](const Group& group) {
      for (Index c = group.begin; c < group.end; ++c) {
        slopes[group.row + c] = grouping.sweep.tiles.total(parts, group.set, c);
      }
    });
  });
  return totals;
}

template <class T>
void add_parameter_gradients(Planner& plan, const Grouping<T>& grouping, const Saved& saved,
                             const Buffer& totals) {
  const Index channels = grouping.channels();
  const Index sets = grouping.sweep.tiles.extents().sets;
  const Buffer dscale = output_or_scratch<T>(plan, backward::kDscale, channels);
  const Buffer dbias = output_or_scratch<T>(plan, backward::kDbias, channels);
  plan.step([=, groups = grouping.groups, size = grouping.group_size()](const Run& run) {
    const auto* const slopes = run.data<Slopes>(totals);
    const T* const inverses = run.data<T>(saved.inverse_deviation);
    T* const dscales = run.data<T>(dscale);
    T* const dbiases = run.data<T>(dbias);
    parallel_ranges(run.context(), channels, sets * kScalarCost, [&](Index begin, Index end) {
      for (Index c = begin; c < end; ++c) {
        const Index group = size == 1 ? c : c / size;
        Slopes sums;
        for (Index set = 0; set < sets; ++set) {
          const Slopes& own = slopes[set * channels + c];
          sums += {own.sum, own.product * inverses[set * groups + group]};
        }
        dscales[c] = sums.product;
        dbiases[c] = sums.sum;
      }
    });
  });
}

/// For statistics that came from the data.
template <class T>
void add_data_gradient(Planner& plan, const Grouping<T>& grouping, const Saved& saved,
                       const Buffer& totals, const GatePlan<T>& gate, const Buffer& dx) {
  const Buffer coefficients = array_of<Affine<T>>(plan, grouping.coefficient_count());
  const Index count = dx.count() / grouping.statistic_count();
  plan.step([=](const Run& run) {
    const auto* const slopes = run.data<Slopes>(totals);
    const T* const scales = run.data<T>(saved.scale);
    const T* const means = run.data<T>(saved.mean);
    const T* const inverses = run.data<T>(saved.inverse_deviation);
    auto* const affines = run.data<Affine<T>>(coefficients);
    grouping.for_groups(run, [&](const Group& group) {
      Slopes sums;
      for (Index c = group.begin; c < group.end; ++c) {
        sums += {slopes[group.row + c].sum * scales[c], slopes[group.row + c].product * scales[c]};
      }
      const auto shared = differentiator(sums, count, means[group.number], inverses[group.number]);
      for (Index c = group.begin; c < group.end; ++c) {
        affines[group.row + c] = shared;
        affines[group.row + c].gain *= scales[c];
      }
    });
    grouping.sweep.map(run.context(), run.data<T>(saved.x), run.data<T>(saved.dy), affines,
                       run.data<T>(dx), gate.in(run));
  });
}

/// For running statistics, which do not depend on the data: dx is dy, scaled.
template <class T>
void add_frozen_gradient(Planner& plan, const Grouping<T>& grouping, const Saved& saved,
                         const GatePlan<T>& gate, const Buffer& dx) {
  const Buffer coefficients = array_of<Affine<T>>(plan, grouping.channels());
  plan.step([=](const Run& run) {
    const T* const scales = run.data<T>(saved.scale);
    const T* const means = run.data<T>(saved.mean);
    const T* const inverses = run.data<T>(saved.inverse_deviation);
    auto* const affines = run.data<Affine<T>>(coefficients);
    for (Index c = 0; c < grouping.channels(); ++c) {
      const T factor = scales[c] * inverses[c];
      affines[c] =
          gate.affines ? Affine<T>{.center = means[c], .gain = factor} : Affine<T>{.slope = factor};
    }
    // Only a gate needs x.
    const T* const dy = run.data<T>(saved.dy);
    grouping.sweep.map(run.context(), gate.affines ? run.data<T>(saved.x) : dy,
                       gate.affines ? dy : nullptr, affines, run.data<T>(dx), gate.in(run));
  });
}

template <class T>
void add_gradients(Planner& plan, const Grouping<T>& grouping, bool frozen, GatePlan<T> gate = {}) {
  Saved saved = saved_inputs<T>(plan, grouping.layout, grouping.channels());
  const Buffer dx = plan.output(backward::kDx, dtype_of<T>(), grouping.layout);
  // A costly gate is passed once, on the way to the sums, and dx keeps the result meanwhile.
  const bool keeps = gate.gradient.needs_own_pass();
  if (keeps) gate.result = dx ? dx : plan.temporary(saved.dy);
  const Buffer totals = !frozen || keeps || wants_parameters(plan)
                            ? add_slopes(plan, grouping, saved, gate)
                            : Buffer();
  if (keeps) saved.dy = std::exchange(gate, {}).result;
  if (wants_parameters(plan)) add_parameter_gradients(plan, grouping, saved, totals);
  if (dx.count() == 0) return;
  if (frozen) return add_frozen_gradient(plan, grouping, saved, gate, dx);
  add_data_gradient(plan, grouping, saved, totals, gate, dx);
}

}  // namespace gradine::norm
