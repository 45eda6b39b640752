#pragma once

#include <gradine/ops/optimizer.h>
#include <gradine/var.h>

namespace gradine {

/// Lowers a loss by changing parameters. It runs in the context of the loss.
class GRADINE_API Optimizer {
 public:
  Optimizer(Optimizer&&) noexcept;
  Optimizer& operator=(Optimizer&&) noexcept;
  ~Optimizer();

  static Optimizer sgd(std::vector<Var> parameters, double rate, const SgdOptions& options = {});
  static Optimizer adamw(std::vector<Var> parameters, double rate,
                         const AdamWOptions& options = {});

  /// One training step, which returns the loss as it was before. It is the only thing that
  /// advances parameters, running statistics and random counters. The gradients' graph is built
  /// when `loss` is first seen, and kept. A loss that is not finite throws `Diverged`.
  ///
  /// At `Precision::f16` the loss is scaled so that small gradients survive. A step whose
  /// gradients overflow leaves the parameters alone, and halves the scale.
  double step(const Var& loss);

  double rate() const;
  /// Throws `InvalidArgument` unless the rate is finite and not negative.
  void set_rate(double rate);
  /// The steps that changed the parameters.
  std::int64_t steps() const;
  /// 1, except at `Precision::f16`.
  double loss_scale() const;

 private:
  class State;
  explicit Optimizer(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

/// The learning rate of each step, counted from 0.
using Schedule = std::function<double(std::int64_t step)>;

/// From `peak` at step 0 along half a cosine wave, to 0 at step `steps`.
GRADINE_API Schedule cosine(double peak, std::int64_t steps);
/// A straight climb over `steps` steps to the first rate of `then`, which follows it.
GRADINE_API Schedule warm_up(std::int64_t steps, Schedule then);

}  // namespace gradine
