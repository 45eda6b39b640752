#pragma once

#include <gradine/program.h>

#include "train/loader.h"

namespace gradine {

/// Measures the running statistics of an expression's batch norms anew, with its weights at rest.
class BatchStatistics {
 public:
  BatchStatistics() = default;
  /// Takes those behind `y` that are in training mode and keep running statistics.
  explicit BatchStatistics(const Var& y);

  bool empty() const { return norms_.empty(); }
  /// Sets them to the mean and the variance over all `draws`, which are whole batches.
  void fit(Loader& loader, std::span<const Draw> draws, Index batch) const;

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
