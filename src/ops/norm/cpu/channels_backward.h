// The steps of batch and group norm, backward.
#pragma once

#include <utility>

#include "ops/norm/buffers.h"
#include "ops/norm/grouping.h"
#include "runtime/array_of.h"

namespace gradine::norm {

/// A `Gate` at plan time. By default there is none.
template <class T>
struct GatePlan {
  Buffer affines{};
  Activation<T> gradient{};
  Buffer result{};

  Gate<T> in(const Run& run) const {
    return {run.data<Affine<T>>(affines), gradient, run.data<void>(result)};
  }
};

/// The pass that sums the `Slopes` of each set and channel into `totals`.
template <class T>
Pass summing(Planner& plan, const Grouping<T>& grouping, const Saved& saved,
             const GatePlan<T>& gate, const Buffer& totals) {
  const Buffer centers = array_of<T>(plan, grouping.coefficient_count());
  plan.step([=, groups = grouping.statistic_count(), size = grouping.group_size()](const Run& run) {
    const T* const means = run.data<T>(saved.mean);
    T* const spread = run.data<T>(centers);
    for (Index i = 0; i < groups; ++i) std::fill_n(spread + i * size, size, means[i]);
  });
  const Buffer partials = array_of<Slopes>(plan, grouping.sweep.tiles.partial_count());
  return [=](const Run& run, const Scope& scope) {
    auto* const parts = run.data<Slopes>(partials);
    auto* const slopes = run.data<Slopes>(totals);
    grouping.sweep.slopes(scope, run.data<void>(saved.x), run.data<void>(saved.dy),
                          run.data<T>(centers), gate.in(run), parts);
    grouping.for_groups(scope, [&](const Group& group) {
      for (Index c = group.begin; c < group.end; ++c) {
        slopes[group.row + c] = grouping.sweep.tiles.total(parts, group.set, c);
      }
    });
  };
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

/// The pass that sets dx, for statistics that came from the data.
template <class T>
Pass differentiating(Planner& plan, const Grouping<T>& grouping, const Saved& saved,
                     const Buffer& totals, const GatePlan<T>& gate, const Buffer& dx) {
  const Buffer coefficients = array_of<Affine<T>>(plan, grouping.coefficient_count());
  const Index count = dx.count() / grouping.statistic_count();
  return [=](const Run& run, const Scope& scope) {
    const auto* const slopes = run.data<Slopes>(totals);
    const T* const scales = run.data<T>(saved.scale);
    const T* const means = run.data<T>(saved.mean);
    const T* const inverses = run.data<T>(saved.inverse_deviation);
    auto* const affines = run.data<Affine<T>>(coefficients);
    grouping.for_groups(scope, [&](const Group& group) {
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
    grouping.sweep.map(scope, run.data<void>(saved.x), run.data<void>(saved.dy), affines,
                       run.data<void>(dx), gate.in(run));
  };
}

/// The same for running statistics, which do not depend on the data: dx is dy, scaled.
template <class T>
Pass scaling(Planner& plan, const Grouping<T>& grouping, const Saved& saved,
             const GatePlan<T>& gate, const Buffer& dx) {
  const Buffer coefficients = array_of<Affine<T>>(plan, grouping.channels());
  return [=](const Run& run, const Scope& scope) {
    const T* const scales = run.data<T>(saved.scale);
    const T* const means = run.data<T>(saved.mean);
    const T* const inverses = run.data<T>(saved.inverse_deviation);
    auto* const affines = run.data<Affine<T>>(coefficients);
    grouping.for_groups(scope, [&](const Group& group) {
      const Index c = group.begin;
      const T factor = scales[c] * inverses[c];
      affines[c] =
          gate.affines ? Affine<T>{.center = means[c], .gain = factor} : Affine<T>{.slope = factor};
    });
    // Only a gate needs x.
    const void* const dy = run.data<void>(saved.dy);
    grouping.sweep.map(scope, gate.affines ? run.data<void>(saved.x) : dy,
                       gate.affines ? dy : nullptr, affines, run.data<void>(dx), gate.in(run));
  };
}

template <class T>
void add_gradients(Planner& plan, const Grouping<T>& grouping, bool frozen, GatePlan<T> gate = {}) {
  Saved saved =
      saved_inputs<T>(plan, grouping.layout, grouping.channels(), true, grouping.sweep.storage());
  const Buffer dx = grouping.output(plan, backward::kDx);
  // A costly activation's gradient is computed once, in the pass that sums, and kept in dx
  // meanwhile.
  const bool keeps = gate.gradient.is_costly();
  if (keeps) gate.result = dx ? dx : plan.temporary(saved.dy);
  const Buffer totals = array_of<Slopes>(plan, grouping.coefficient_count());
  std::vector<Pass> passes;
  if (!frozen || keeps || wants_parameters(plan)) {
    passes.push_back(summing(plan, grouping, saved, gate, totals));
  }
  if (keeps) saved.dy = std::exchange(gate, {}).result;
  if (dx.count() > 0) {
    passes.push_back(frozen ? scaling(plan, grouping, saved, gate, dx)
                            : differentiating(plan, grouping, saved, totals, gate, dx));
  }
  grouping.add_passes(plan, passes);
  if (wants_parameters(plan)) add_parameter_gradients(plan, grouping, saved, totals);
}

}  // namespace gradine::norm
