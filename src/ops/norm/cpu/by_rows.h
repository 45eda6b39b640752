// Layer and RMS norm, and group norm of small maps: each row is finished while it is in the cache.
#pragma once

#include <gradine/ops/norm.h>

#include "ops/norm/buffers.h"
#include "ops/norm/cpu/kernels.h"
#include "runtime/reduction.h"

namespace gradine::norm {

/// Row-major data as [samples, groups, columns], with statistics for each row. A parameter serves
/// `repeats` consecutive elements of a sample.
struct Rows {
  static Rows of_layers(const Planner& plan, bool centered = true) {
    const Shape shape = plan.input(0).shape();
    const int axis = resolve_axis(plan.options<LayerNormOptions>().axis, shape.size());
    return {part_of(shape, 0, axis).product(), 1, part_of(shape, axis).product(), 1, centered};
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
                                    .centered = centered,
                                    .x = run.at(data.x, row * columns),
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
  /// False for RMS norm, which takes the mean to be 0.
  bool centered = true;
};

template <class T>
void add_row_normalization(Planner& plan, const Rows& all, double epsilon) {
  using namespace forward;
  const auto& kernels = Kernels<T>::get(plan.isa(), forward_dtype(plan));
  const Index statistics = all.samples * all.groups;
  const std::size_t inverse = all.centered ? kInverseDeviation : rms::kResultInverse;
  const Saved data{.x = plan.input(kX, kernels.storage),
                   .dy = {},
                   .scale = all.repeated(plan, input_or<T>(plan, kScale, all.parameters(), 1)),
                   .mean = all.centered ? output_or_scratch<T>(plan, kMean, statistics)
                                        : all_zero<T>(plan, statistics),
                   .inverse_deviation = output_or_scratch<T>(plan, inverse, statistics)};
  const Buffer bias = all.centered
                          ? all.repeated(plan, input_or<T>(plan, kBias, all.parameters(), 0))
                          : all_zero<T>(plan, all.width());
  const Buffer y = plan.output(kY, kernels.storage);
  // The rows of one group share their parameters, so a block of several saves loading them again.
  const Index size = all.block_size(all.groups > 1 ? 8 : 1);
  plan.step([=, microkernel = kernels.layer_forward](const Run& run) {
    all.for_blocks<T>(run, data, size, [&](const auto& rows, Index offset, Index column, Index) {
      microkernel(rows, run.data<T>(bias) + column, epsilon, run.at(y, offset));
    });
  });
}

template <class T>
void add_row_gradients(Planner& plan, const Rows& all) {
  using namespace backward;
  const auto& kernels = Kernels<T>::get(plan.isa(), backward_dtype(plan));
  Saved saved = saved_inputs<T>(plan, {}, all.parameters(), all.centered, kernels.storage);
  saved.scale = all.repeated(plan, saved.scale);
  const Buffer dx = plan.output(kDx, kernels.storage);
  // Each block's part of the parameters' gradients takes as much scratch as two samples.
  const Index size = all.block_size(16);
  const Index blocks = wants_parameters(plan) ? ceil_div(all.samples, size) : 0;
  const Spec parts({blocks, all.parameters(), all.repeats}, dtype_of<T>());
  const Buffer dscales = plan.temporary(parts);
  const Buffer dbiases = plan.temporary(parts);
  plan.step([=, &kernels](const Run& run) {
    all.for_blocks<T>(run, saved, size,
                      [&](const auto& rows, Index offset, Index column, Index block) {
                        const void* const dy = run.at(saved.dy, offset);
                        if (dx) kernels.layer_backward(rows, dy, run.at(dx, offset));
                        if (blocks == 0) return;
                        const Index part = block * all.width() + column;
                        kernels.layer_parameters(rows, dy, run.data<T>(dscales) + part,
                                                 run.data<T>(dbiases) + part);
                      });
  });
  for (const auto& [output, from] : {std::pair{kDscale, dscales}, std::pair{kDbias, dbiases}}) {
    if (output >= plan.signature().outputs.size() || !plan.output(output)) continue;
    const Buffer to = plan.output(output, dtype_of<T>()).view({all.parameters()}, {1});
    add_reduction<T>(plan, Reduction::sum, from, {0, 2}, to);
  }
}

}  // namespace gradine::norm
