// The cross-entropy of blocks of lines, and its gradient.
#pragma once

#include <gradine/ops/softmax.h>

#include <atomic>

#include "ops/softmax/cpu/geometry.h"
#include "runtime/reduction.h"

namespace gradine::softmaxes {

[[noreturn]] inline void report_label(const Spec& spec, const Index* labels, Index classes,
                                      Index ignored) {
  Dims index = Dims::filled(spec.rank(), 0);
  const auto label = [&] { return labels[spec.offset(index)]; };
  while (label() == ignored || (label() >= 0 && label() < classes)) advance(index, spec.shape());
  fail("labels{} is {}, expected 0 to {}, or ignore_index, {}", index, label(), classes - 1,
       ignored);
}

/// What both passes of the cross-entropy work on. Making it adds the step that checks the labels.
template <class T>
struct Classification {
  explicit Classification(Planner& plan)
      : options(plan.options<CrossEntropyOptions>()),
        kernels(Kernels<T>::get(plan.isa())),
        geometry(plan.input(0), 1),
        logits(plan.input(0, dtype_of<T>(), geometry.layout())),
        labels(plan.input(1, DType::i64, geometry.line_layout())),
        weight(plan.input(plan.signature().inputs.size() - 1, dtype_of<T>())),
        divisor(plan.temporary(Spec({}, DType::f64))) {
    plan.step([*this](const Run& run) {
      const Index counted = count_labels(run);
      *run.data<double>(divisor) = options.reduction == LossReduction::mean ? counted : 1;
    });
    if (weight && options.reduction == LossReduction::mean) add_weighted_divisor(plan);
  }

  /// Makes the divisor the sum of the labels' weights.
  void add_weighted_divisor(Planner& plan) const {
    const Buffer terms = plan.temporary(Spec({labels.count()}, DType::f64));
    plan.step([*this, terms](const Run& run) {
      const Index* const own = run.data<Index>(labels);
      const T* const w = run.data<T>(weight);
      double* const to = run.data<double>(terms);
      parallel_ranges(run.context(), labels.count(), 1, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) to[i] = own[i] == options.ignore_index ? 0 : w[own[i]];
      });
    });
    add_reduction<double>(plan, Reduction::sum, terms, {0}, divisor);
  }

  /// The number of those that are not ignored. Throws for the first that is out of range.
  Index count_labels(const Run& run) const {
    const Index* const values = run.data<Index>(labels);
    const Index classes = logits.shape()[1];
    const Index ignored = options.ignore_index;
    std::atomic<Index> counted = 0;
    std::atomic<bool> valid = true;
    parallel_ranges(run.context(), labels.count(), 1, [&](Index begin, Index end) {
      const auto is_bad = [=](Index label) {
        return (label < 0 || label >= classes) && label != ignored;
      };
      counted += end - begin - std::count(values + begin, values + end, ignored);
      if (std::any_of(values + begin, values + end, is_bad)) valid = false;
    });
    if (!valid) report_label(labels, values, classes, ignored);
    return counted;
  }

  void set_losses(const Run& run, const Block& block, T* losses) const {
    const T* const x = run.data<T>(logits) + block.offset;
    const Index* const own = run.data<Index>(labels) + block.first;
    const auto smoothing = static_cast<T>(options.label_smoothing);
    std::array<T, Lines::kMost> maxima;
    std::array<T, Lines::kMost> gaps;
    kernels.log_sums(block.lines, x, maxima.data(), losses);
    if (smoothing > 0 && !weight) kernels.mean_gaps(block.lines, x, maxima.data(), gaps.data());
    for (Index line = 0; line < block.lines.count; ++line) {
      const auto gap = [&](Index c) { return maxima[line] - x[block.lines.offset(line, c)]; };
      if (own[line] == options.ignore_index) {
        losses[line] = 0;
      } else if (weight) {
        double loss = 0;
        for_each_target(run, own[line], [&](Index c, T target) {
          loss += static_cast<double>(target) * (losses[line] + gap(c));
        });
        losses[line] = static_cast<T>(loss);
      } else {
        if (smoothing < 1) losses[line] += (1 - smoothing) * gap(own[line]);
        if (smoothing > 0) losses[line] += smoothing * gaps[line];
      }
    }
  }

  /// dx = (softmax(x)·Σ target - target)·dloss, and 0 for an ignored line whatever its logits are.
  void set_gradients(const Run& run, const Block& block, const T* dloss, T* dx) const {
    const Lines& lines = block.lines;
    const Index* const own = run.data<Index>(labels) + block.first;
    const auto smoothing = static_cast<T>(options.label_smoothing);
    std::array<T, Lines::kMost> factors;
    for (Index line = 0; line < lines.count && weight; ++line) {
      double total = 0;
      for_each_target(run, own[line], [&](Index, T target) { total += target; });
      factors[line] = static_cast<T>(total * dloss[line]);
    }
    kernels.softmax(lines, run.data<T>(logits) + block.offset, weight ? factors.data() : dloss,
                    weight ? 0 : smoothing / lines.size, dx);
    for (Index line = 0; line < lines.count; ++line) {
      const auto take = [&](Index c, T target) {
        dx[lines.offset(line, c)] -= target * dloss[line];
      };
      if (own[line] == options.ignore_index) {
        for (Index c = 0; c < lines.size; ++c) dx[lines.offset(line, c)] = 0;
      } else if (weight) {
        for_each_target(run, own[line], take);
      } else {
        take(own[line], 1 - smoothing);
      }
    }
  }

  /// With weights: calls `visit(class, target)` for each part of a label's target that is not 0.
  template <class Visit>
  void for_each_target(const Run& run, Index label, const Visit& visit) const {
    if (label == options.ignore_index) return;
    const T* const w = run.data<T>(weight);
    const Index classes = weight.count();
    const auto smoothing = static_cast<T>(options.label_smoothing);
    if (smoothing < 1 && w[label] != 0) visit(label, (1 - smoothing) * w[label]);
    for (Index c = 0; c < classes && smoothing > 0; ++c) {
      if (w[c] != 0) visit(c, smoothing / classes * w[c]);
    }
  }

  bool reduces() const { return options.reduction != LossReduction::none; }

  CrossEntropyOptions options;
  const Kernels<T>& kernels;
  Geometry geometry;
  Buffer logits;
  Buffer labels;
  /// Of each class. It may be left out.
  Buffer weight;
  /// What the sum of the losses is divided by.
  Buffer divisor;
};

}  // namespace gradine::softmaxes
