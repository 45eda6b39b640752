// Batch norm is group norm with one set of statistics for all images and one channel a group. Both
// take two passes each way: one for sums, and one that maps the elements. Layer norm, and
// group norm of small maps, finish each row while it is in the cache.
#include "ops/norm/cpu.h"

#include <gradine/ops/norm.h>

#include "core/geometry.h"
#include "ops/norm/ports.h"
#include "ops/norm/sweep.h"
#include "ops/reduction.h"

namespace gradine::norm {
namespace {

/// The time of a channel's or a partial sum's scalar arithmetic, in elements of a pass.
constexpr Index kScalarCost = 16;

template <class Item>
Buffer scratch_of(Planner& plan, Index count) {
  return plan.temporary(Spec({count, sizeof(Item)}, DType::u8));
}

/// An input, or where it is left out, `count` times the value that it stands for.
template <class T>
Buffer input_or(Planner& plan, std::size_t position, Index count, double value) {
  if (plan.input(position)) return plan.input(position, dtype_of<T>());
  const Buffer filled = plan.temporary(Spec({count}, dtype_of<T>()));
  plan.step([=](const Run& run) { std::fill_n(run.data<T>(filled), count, value); });
  return filled;
}

/// An output, or where it is skipped, scratch that takes its values.
template <class T>
Buffer output_or_scratch(Planner& plan, std::size_t position, Index count) {
  return plan.output(position) ? plan.output(position, dtype_of<T>())
                               : plan.temporary(Spec({count}, dtype_of<T>()));
}

bool channels_first(const Spec& x) {
  return !is_blocked(x) && memory_order(x) == identity_order(x.rank());
}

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
  static Grouping of_batch(const Planner& plan) {
    return {plan, 1, plan.input(0).shape()[0], plan.input(0).shape()[1]};
  }
  static Grouping of_images(const Planner& plan) {
    return {plan, plan.input(0).shape()[0], 1, plan.options<GroupNormOptions>().groups};
  }

  Grouping(const Planner& plan, Index sets, Index images, Index groups_of_set)
      : layout(layout_for(plan.input(0))),
        sweep(extents_for(plan.input(0), sets, images), plan.isa()),
        groups(groups_of_set) {}

  Index channels() const { return sweep.extents().channels; }
  Index coefficient_count() const { return sweep.extents().sets * channels(); }
  Index statistic_count() const { return sweep.extents().sets * groups; }

  template <class Visit>
  void for_groups(const Run& run, const Visit& visit) const {
    const Index size = channels() / groups;
    const Index cost = size * (sweep.parts() + 1) * kScalarCost;
    parallel_ranges(run.context(), statistic_count(), cost, [&](Index begin, Index end) {
      for (Index number = begin; number < end; ++number) {
        const Index set = number / groups;
        const Index first = number % groups * size;
        visit(Group{number, set, first, first + size, set * channels()});
      }
    });
  }

  Layout layout;
  Sweep<T> sweep;
  Index groups;

 private:
  static Layout layout_for(const Spec& x) {
    return channels_first(x) ? Layout() : Layout::channels_last(x.rank());
  }
  static Extents extents_for(const Spec& x, Index sets, Index images) {
    const Index positions = part_of(x.shape(), 2).product();
    if (channels_first(x)) return {sets, images, x.shape()[1], positions};
    return {sets, images * positions, x.shape()[1], 1};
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
  const Buffer partials = scratch_of<Moments>(plan, grouping.sweep.partial_count());
  plan.step([=](const Run& run) {
    auto* const parts = run.data<Moments>(partials);
    auto* const results = run.data<Statistics>(statistics);
    grouping.sweep.moments(run.context(), run.data<T>(x), parts);
    grouping.for_groups(run, [&](const Group& group) {
      Moments moments;
      for (Index c = group.begin; c < group.end; ++c) {
        moments += grouping.sweep.total(parts, group.set, c);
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
  const Buffer coefficients = scratch_of<Affine<T>>(plan, grouping.coefficient_count());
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
    grouping.sweep.map(run.context(), run.data<T>(x), nullptr, affines, run.data<T>(y));
  });
}

/// Adds the step that moves a running statistic towards `factor` times the batch's.
template <class T>
void add_running_update(Planner& plan, std::size_t output, const Buffer& running,
                        const Buffer& statistics, double Statistics::* member, double factor) {
  if (!plan.output(output)) return;
  const Buffer next = plan.output(output, dtype_of<T>());
  const auto& options = plan.options<BatchNormOptions>();
  if (!options.training) return plan.copy(running, next);
  plan.step([=, momentum = options.momentum](const Run& run) {
    const auto* const batch = run.data<Statistics>(statistics);
    const T* const before = run.data<T>(running);
    T* const after = run.data<T>(next);
    for (Index c = 0; c < next.count(); ++c) {
      after[c] = (1 - momentum) * before[c] + momentum * factor * (batch[c].*member);
    }
  });
}

/// The inputs of a backward operator. All but `dy` are also what a forward one works on.
struct Saved {
  Buffer x;
  Buffer dy;
  Buffer scale;
  Buffer mean;
  Buffer inverse_deviation;
};

template <class T>
Saved saved_inputs(Planner& plan, const Layout& layout, Index scales) {
  using namespace backward;
  constexpr DType kType = dtype_of<T>();
  return {plan.input(kX, kType, layout), plan.input(kDy, kType, layout),
          input_or<T>(plan, kScale, scales, 1), plan.input(kMean, kType),
          plan.input(kInverseDeviation, kType)};
}

/// Adds the step that sums the `Slopes` of each set and channel, and returns them.
template <class T>
Buffer add_slopes(Planner& plan, const Grouping<T>& grouping, const Saved& saved) {
  const Buffer centers = scratch_of<T>(plan, grouping.coefficient_count());
  const Buffer partials = scratch_of<Slopes>(plan, grouping.sweep.partial_count());
  const Buffer totals = scratch_of<Slopes>(plan, grouping.coefficient_count());
  plan.step([=](const Run& run) {
    const T* const means = run.data<T>(saved.mean);
    T* const spread = run.data<T>(centers);
    auto* const parts = run.data<Slopes>(partials);
    auto* const slopes = run.data<Slopes>(totals);
    for (Index i = 0; i < saved.mean.count(); ++i) {
      const Index size = grouping.channels() / grouping.groups;
      std::fill_n(spread + i * size, size, means[i]);
    }
    grouping.sweep.slopes(run.context(), run.data<T>(saved.x), run.data<T>(saved.dy), spread,
                          parts);
    grouping.for_groups(run, [&](const Group& group) {
      for (Index c = group.begin; c < group.end; ++c) {
        slopes[group.row + c] = grouping.sweep.total(parts, group.set, c);
      }
    });
  });
  return totals;
}

template <class T>
void add_parameter_gradients(Planner& plan, const Grouping<T>& grouping, const Saved& saved,
                             const Buffer& totals) {
  const Index channels = grouping.channels();
  const Index sets = grouping.sweep.extents().sets;
  const Buffer dscale = output_or_scratch<T>(plan, backward::kDscale, channels);
  const Buffer dbias = output_or_scratch<T>(plan, backward::kDbias, channels);
  plan.step([=, groups = grouping.groups](const Run& run) {
    const auto* const slopes = run.data<Slopes>(totals);
    const T* const inverses = run.data<T>(saved.inverse_deviation);
    T* const dscales = run.data<T>(dscale);
    T* const dbiases = run.data<T>(dbias);
    parallel_ranges(run.context(), channels, sets * kScalarCost, [&](Index begin, Index end) {
      for (Index c = begin; c < end; ++c) {
        const Index group = c / (channels / groups);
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
                       const Buffer& totals) {
  const Buffer dx = plan.output(backward::kDx, dtype_of<T>(), grouping.layout);
  const Buffer coefficients = scratch_of<Affine<T>>(plan, grouping.coefficient_count());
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
                       run.data<T>(dx));
  });
}

/// For running statistics, which do not depend on the data: dx is dy, scaled.
template <class T>
void add_frozen_gradient(Planner& plan, const Grouping<T>& grouping, const Saved& saved) {
  const Buffer dx = plan.output(backward::kDx, dtype_of<T>(), grouping.layout);
  const Buffer coefficients = scratch_of<Affine<T>>(plan, grouping.channels());
  plan.step([=](const Run& run) {
    const T* const scales = run.data<T>(saved.scale);
    const T* const inverses = run.data<T>(saved.inverse_deviation);
    auto* const affines = run.data<Affine<T>>(coefficients);
    for (Index c = 0; c < grouping.channels(); ++c) affines[c] = {.slope = scales[c] * inverses[c]};
    grouping.sweep.map(run.context(), run.data<T>(saved.dy), nullptr, affines, run.data<T>(dx));
  });
}

bool wants_parameters(const Planner& plan) {
  return plan.output(backward::kDscale) || plan.output(backward::kDbias);
}

template <class T>
void add_gradients(Planner& plan, const Grouping<T>& grouping, bool frozen) {
  const Saved saved = saved_inputs<T>(plan, grouping.layout, grouping.channels());
  const Buffer totals =
      !frozen || wants_parameters(plan) ? add_slopes(plan, grouping, saved) : Buffer();
  if (wants_parameters(plan)) add_parameter_gradients(plan, grouping, saved, totals);
  if (plan.output(backward::kDx).count() == 0) return;
  if (frozen) return add_frozen_gradient(plan, grouping, saved);
  add_data_gradient(plan, grouping, saved, totals);
}

/// Row-major data as [samples, groups, columns], with statistics for each row. A parameter serves
/// `repeats` consecutive elements of a sample.
struct Rows {
  static Rows of_layers(const Planner& plan) {
    const Shape shape = plan.input(0).shape();
    const int axis = resolve_axis(plan.options<LayerNormOptions>().axis, shape.size());
    return {part_of(shape, 0, axis).product(), 1, part_of(shape, axis).product(), 1};
  }

  /// Nothing where a channel has enough positions to pay for coefficients of its own. Fewer do if
  /// rows would cost a transposition.
  static std::optional<Rows> of_groups(const Planner& plan) {
    const Buffer x = plan.input(0);
    const Index groups = plan.options<GroupNormOptions>().groups;
    const Index positions = part_of(x.shape(), 2).product();
    if (x.count() == 0 || positions > (channels_first(x) ? 64 : 16)) return {};
    return Rows{x.shape()[0], groups, x.shape()[1] / groups * positions, positions};
  }

  Index width() const { return groups * columns; }
  Index parameters() const { return width() / repeats; }

  /// The parameter for each element of a sample.
  Buffer repeated(Planner& plan, const Buffer& parameter) const {
    return plan.converted(parameter.view({parameters(), repeats}, {1, 0}), parameter.dtype());
  }

  /// Samples in a block that has about a task's elements, but at least `fewest`. The upper bound
  /// keeps sums over a block accurate.
  Index block_size(Index fewest) const {
    return std::clamp<Index>(kTaskElements / width(), fewest, 1024);
  }

  /// Calls `visit(rows, offset, column, block)` for each group of each block of samples, with the
  /// offset of its first element in the data and in a sample.
  template <class T, class Visit>
  void for_blocks(const Run& run, const Saved& data, Index size, const Visit& visit) const {
    const Index count = ceil_div(samples, size) * groups;
    parallel_ranges(
        run.context(), count, std::min(size, samples) * columns, [&](Index begin, Index end) {
          for (Index i = begin; i < end; ++i) {
            const Index block = i / groups;
            const Index row = block * size * groups + i % groups;
            const Index column = i % groups * columns;
            const LayerRows<T> rows{.rows = std::min(size, samples - block * size),
                                    .columns = columns,
                                    .step = groups,
                                    .x = run.data<T>(data.x) + row * columns,
                                    .scale = run.data<T>(data.scale) + column,
                                    .mean = run.data<T>(data.mean) + row,
                                    .inverse_deviation = run.data<T>(data.inverse_deviation) + row};
            visit(rows, row * columns, column, block);
          }
        });
  }

  Index samples;
  Index groups;
  Index columns;
  Index repeats;
};

template <class T>
void add_row_normalization(Planner& plan, const Rows& all, double epsilon) {
  using namespace forward;
  const Index statistics = all.samples * all.groups;
  const Saved data{.x = plan.input(kX, dtype_of<T>()),
                   .dy = {},
                   .scale = all.repeated(plan, input_or<T>(plan, kScale, all.parameters(), 1)),
                   .mean = output_or_scratch<T>(plan, kMean, statistics),
                   .inverse_deviation = output_or_scratch<T>(plan, kInverseDeviation, statistics)};
  const Buffer bias = all.repeated(plan, input_or<T>(plan, kBias, all.parameters(), 0));
  const Buffer y = plan.output(kY, dtype_of<T>());
  // The rows of one group share their parameters, so a block of several saves loading them again.
  const Index size = all.block_size(all.groups > 1 ? 8 : 1);
  plan.step([=, leaf = Kernels<T>::get(plan.isa()).layer_forward](const Run& run) {
    all.for_blocks<T>(run, data, size, [&](const auto& rows, Index offset, Index column, Index) {
      leaf(rows, run.data<T>(bias) + column, epsilon, run.data<T>(y) + offset);
    });
  });
}

template <class T>
void add_row_gradients(Planner& plan, const Rows& all) {
  using namespace backward;
  Saved saved = saved_inputs<T>(plan, {}, all.parameters());
  saved.scale = all.repeated(plan, saved.scale);
  const Buffer dx = plan.output(kDx, dtype_of<T>());
  // Each block's part of the parameters' gradients takes as much scratch as two samples.
  const Index size = all.block_size(16);
  const Index blocks = wants_parameters(plan) ? ceil_div(all.samples, size) : 0;
  const Spec parts({blocks, all.parameters(), all.repeats}, dtype_of<T>());
  const Buffer dscales = plan.temporary(parts);
  const Buffer dbiases = plan.temporary(parts);
  plan.step([=, &kernels = Kernels<T>::get(plan.isa())](const Run& run) {
    all.for_blocks<T>(run, saved, size,
                      [&](const auto& rows, Index offset, Index column, Index block) {
                        const T* const dy = run.data<T>(saved.dy) + offset;
                        if (dx) kernels.layer_backward(rows, dy, run.data<T>(dx) + offset);
                        if (blocks == 0) return;
                        const Index part = block * all.width() + column;
                        kernels.layer_parameters(rows, dy, run.data<T>(dscales) + part,
                                                 run.data<T>(dbiases) + part);
                      });
  });
  for (const auto& [output, from] : {std::pair{kDscale, dscales}, std::pair{kDbias, dbiases}}) {
    if (!plan.output(output)) continue;
    const Buffer to = plan.output(output, dtype_of<T>()).view({all.parameters()}, {1});
    add_reduction<T>(plan, Reduction::sum, from, {0, 2}, to);
  }
}

}  // namespace

template <class T>
void Cpu<T>::batch(Planner& plan) {
  using namespace forward;
  const auto& options = plan.options<BatchNormOptions>();
  const auto grouping = Grouping<T>::of_batch(plan);
  const Index channels = grouping.channels();
  const Buffer x = plan.input(kX, dtype_of<T>(), grouping.layout);
  const Buffer mean = plan.input(kRunningMean, dtype_of<T>());
  const Buffer variance = plan.input(kRunningVariance, dtype_of<T>());
  const Buffer statistics = scratch_of<Statistics>(plan, channels);
  if (options.training) {
    add_statistics(plan, grouping, x, statistics);
  } else {
    plan.step([=](const Run& run) {
      std::transform(run.data<T>(mean), run.data<T>(mean) + channels, run.data<T>(variance),
                     run.data<Statistics>(statistics), [](T m, T v) { return Statistics{m, v}; });
    });
  }
  add_normalization(plan, grouping, x, statistics, options.epsilon);

  const double count = static_cast<double>(x.count()) / channels;
  const double unbiased = count / std::max(count - 1, 1.0);
  add_running_update<T>(plan, kNextMean, mean, statistics, &Statistics::mean, 1);
  add_running_update<T>(plan, kNextVariance, variance, statistics, &Statistics::variance, unbiased);
}

template <class T>
void Cpu<T>::batch_backward(Planner& plan) {
  add_gradients(plan, Grouping<T>::of_batch(plan), !plan.options<BatchNormOptions>().training);
}

template <class T>
void Cpu<T>::group(Planner& plan) {
  const double epsilon = plan.options<GroupNormOptions>().epsilon;
  if (const auto rows = Rows::of_groups(plan))
    return add_row_normalization<T>(plan, *rows, epsilon);
  const auto grouping = Grouping<T>::of_images(plan);
  const Buffer x = plan.input(forward::kX, dtype_of<T>(), grouping.layout);
  const Buffer statistics = scratch_of<Statistics>(plan, grouping.statistic_count());
  add_statistics(plan, grouping, x, statistics);
  add_normalization(plan, grouping, x, statistics, epsilon);
}

template <class T>
void Cpu<T>::group_backward(Planner& plan) {
  if (const auto rows = Rows::of_groups(plan)) return add_row_gradients<T>(plan, *rows);
  add_gradients(plan, Grouping<T>::of_images(plan), false);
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

template struct Cpu<float>;
template struct Cpu<double>;

}  // namespace gradine::norm
