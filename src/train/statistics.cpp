#include "train/statistics.h"

#include <gradine/ops/norm.h>

#include <unordered_map>

#include "graph/apply.h"
#include "graph/walk.h"
#include "ops/norm/ports.h"

namespace gradine {
namespace {

/// A channel's statistics over batches of one size. The variance is the mean of their variances
/// plus the variance of their means, which Welford's method sums without cancellation.
class Pooled {
 public:
  void add(double mean, double variance) {
    const double step = mean - mean_;
    mean_ += step / ++batches_;
    spread_ += step * (mean - mean_) + variance;
  }

  double mean() const { return mean_; }
  double variance() const { return spread_ / batches_; }

 private:
  double batches_ = 0;
  double mean_ = 0;
  double spread_ = 0;
};

}  // namespace

BatchStatistics::BatchStatistics(const Var& y) {
  using namespace norm::forward;
  const auto is_state = [](const Var& var) { return var && graph::node_of(var).is_leaf(); };
  for (const Var& var : graph::topological_order(y)) {
    const graph::Node& node = graph::node_of(var);
    const auto* const options = std::any_cast<BatchNormOptions>(&node.options);
    if (options == nullptr || !options->training) continue;
    const Norm norm{node.operands[kRunningMean], node.operands[kRunningVariance], options->epsilon};
    if (!is_state(norm.running_mean) || !is_state(norm.running_variance)) continue;
    norms_.push_back(norm);
    moments_.push_back(graph::demand(var, kMean));
    moments_.push_back(graph::demand(var, kInverseDeviation));
  }
}

void BatchStatistics::fit(Loader& loader, std::span<const Draw> draws, Index batch) const {
  const Program program(moments_);
  // The uses of one layer share theirs.
  std::unordered_map<const graph::Node*, std::vector<Pooled>> layers;
  const auto channels_of = [&](const Norm& norm) -> std::vector<Pooled>& {
    return layers.try_emplace(&graph::node_of(norm.running_mean), norm.running_mean.spec().count())
        .first->second;
  };
  for (; !draws.empty(); draws = draws.subspan(batch)) {
    loader.load(draws.first(batch));
    if (std::ssize(draws) > batch) loader.expect(draws.subspan(batch, batch));
    program.run();
    for (std::size_t output = 0; const Norm& norm : norms_) {
      const std::vector<double> means = program.output(output++).values();
      const std::vector<double> inverses = program.output(output++).values();
      for (std::size_t c = 0; Pooled & channel : channels_of(norm)) {
        channel.add(means[c], std::max(1 / (inverses[c] * inverses[c]) - norm.epsilon, 0.0));
        ++c;
      }
    }
  }
  for (const Norm& norm : norms_) {
    const std::vector<Pooled>& channels = channels_of(norm);
    std::ranges::transform(channels, norm.running_mean.write<double>().begin(), &Pooled::mean);
    std::ranges::transform(channels, norm.running_variance.write<double>().begin(),
                           &Pooled::variance);
  }
}

}  // namespace gradine
