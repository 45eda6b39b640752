#pragma once

#include <gradine/optimizer.h>

#include "graph/node.h"
#include "train/call_batch.h"

namespace gradine {

/// The program of one training step: a loss, its gradients, and the state that it advances.
class Objective {
 public:
  Objective(const Var& loss, const std::vector<Var>& parameters);

  const Var& loss() const { return loss_; }
  const Program& program() const { return *program_; }
  const Context& context() const { return graph::node_of(loss_).run_context(); }
  /// f16 gradients would underflow unless the loss is scaled.
  bool needs_scaling() const { return context().precision == Precision::f16; }

  /// Computes the gradients of `scale` times the loss, and returns the loss. An exchange is given
  /// them unscaled.
  double compute(double scale, const GradientExchange& exchange);
  Tensor gradient(std::size_t parameter) const { return program_->output(1 + parameter); }
  /// What the gradients are still multiplied by.
  double gradient_scale() const { return gradient_scale_; }
  /// False for a parameter to which no gradient flows from the loss.
  bool reaches(std::size_t parameter) const { return reached_[parameter]; }
  /// At f16, one that is not means that the loss was scaled too far.
  bool has_finite_gradients() const { return has_finite_gradients_; }

  /// Stores the next running statistics and random counters.
  void advance_state();

 private:
  struct Advance {
    Var state;
    CachedPlan copy{};
  };

  void unscale(std::size_t parameter);
  /// From dropout's stored seeds to the worker's own, or back. So all workers store the same.
  void toggle_seeds() const;
  /// Returns the loss, and notes whether all gradients are finite.
  double measure(bool with_gradients);

  Var loss_;
  Var scale_;
  Var inverse_scale_;
  std::vector<CachedPlan> unscale_;
  double gradient_scale_ = 1;
  std::size_t parameter_count_;
  std::vector<bool> reached_;
  std::vector<Advance> advances_;
  std::vector<Var> generators_;
  int worker_ = 0;
  /// Its outputs are the loss, the gradients, and the next value of each state.
  std::optional<Program> program_;
  CallBatch advance_calls_;
  /// The sum of each gradient, which is finite only if all its terms are.
  Tensor sums_;
  std::vector<CachedPlan> sum_gradients_;
  CallBatch sum_calls_;
  /// The loss, and the total of those sums.
  Tensor numbers_;
  CachedPlan copy_loss_;
  CachedPlan add_sums_;
  CachedPlan read_numbers_;
  bool has_finite_gradients_ = true;
};

}  // namespace gradine
