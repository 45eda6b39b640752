#pragma once

#include <gradine/ops/norm.h>
#include <gradine/program.h>

#include <unordered_map>

#include "graph/apply.h"
#include "graph/walk.h"
#include "ops/norm/moments.h"
#include "ops/norm/ports.h"
#include "train/loader.h"

namespace gradine {

/// Measures the running statistics of an expression's batch norms anew, with its weights at rest.
class BatchStatistics {
 public:
  BatchStatistics() = default;
  /// Takes those behind `y` that are in training mode and keep running statistics.
  explicit BatchStatistics(const Var& y) {
    using namespace norm::forward;
    const auto is_state = [](const Var& var) { return var && graph::node_of(var).is_leaf(); };
    for (const Var& var : graph::topological_order(y)) {
      const graph::Node& node = graph::node_of(var);
      const auto* const options = std::any_cast<BatchNormOptions>(&node.options);
      if (options == nullptr || !options->training) continue;
      const Norm norm{node.operands[kRunningMean], node.operands[kRunningVariance],
                      options->epsilon};
      if (!is_state(norm.running_mean) || !is_state(norm.running_variance)) continue;
      norms_.push_back(norm);
      moments_.push_back(graph::demand(var, kMean));
      moments_.push_back(graph::demand(var, kInverseDeviation));
    }
  }

  bool empty() const { return norms_.empty(); }
  /// Sets them to the mean and the variance over all `draws`, which are whole batches.
  void fit(Loader& loader, std::span<const Draw> draws, Index batch) const {
    const Program program(moments_);
    using norm::Moments;
    // Each batch counts as one value, at its mean and with its variance. All uses of a layer are
    // pooled.
    std::unordered_map<const graph::Node*, std::vector<Moments>> layers;
    const auto channels_of = [&](const Norm& norm) -> std::vector<Moments>& {
      return layers
          .try_emplace(&graph::node_of(norm.running_mean), norm.running_mean.spec().count())
          .first->second;
    };
    for (; !draws.empty(); draws = draws.subspan(batch)) {
      loader.load(draws.first(batch));
      if (std::ssize(draws) > batch) loader.expect(draws.subspan(batch, batch));
      program.run();
      for (std::size_t output = 0; const Norm& norm : norms_) {
        const std::vector<double> means = program.output(output++).values();
        const std::vector<double> inverses = program.output(output++).values();
        for (std::size_t c = 0; Moments & channel : channels_of(norm)) {
          const double variance = std::max(1 / (inverses[c] * inverses[c]) - norm.epsilon, 0.0);
          channel += {.count = 1, .center = means[c], .squares = variance};
          ++c;
        }
      }
    }
    for (const Norm& norm : norms_) {
      const std::vector<Moments>& channels = channels_of(norm);
      std::ranges::transform(channels, norm.running_mean.write<double>().begin(), &Moments::mean);
      std::ranges::transform(channels, norm.running_variance.write<double>().begin(),
                             &Moments::variance);
    }
  }

 private:
  /// One use of a layer.
  struct Norm {
    Var running_mean;
    Var running_variance;
    double epsilon = 0;
  };

  std::vector<Norm> norms_;
  /// The mean and the inverse deviation of each.
  std::vector<Var> moments_;
};

}  // namespace gradine
