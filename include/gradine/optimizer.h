#pragma once

#include <gradine/ops/optimizer.h>
#include <gradine/program.h>

#include <limits>

namespace gradine {

/// Joins the gradients of several workers that train one model.
struct GradientExchange {
  /// Is called during the backward pass, once for each parameter, by its number, in an order that
  /// is the same for all workers. The gradient may be changed until `finish` returns.
  /// It never carries the loss scale. If it has overflowed f16 it is not finite, and must stay so.
  std::function<void(std::size_t parameter, const Tensor& gradient)> ready{};
  /// Leaves the workers' average in each gradient, and returns the average of their losses.
  std::function<double(double loss)> finish{};
  /// This worker's number, from 0. Each draws dropout masks of its own from the same stored state.
  int worker = 0;
};

/// What an optimiser does around its update of the parameters.
struct StepOptions {
  /// Gradients whose L2 norm, over all parameters together, is above this are scaled down to it,
  /// as by PyTorch's `clip_grad_norm_`. That follows the exchange and the accumulation.
  double max_gradient_norm = std::numeric_limits<double>::infinity();
  /// The steps in one update, which takes the mean of their gradients.
  std::int64_t accumulation = 1;
  /// Above 0, an exponential moving average (EMA) of each parameter is kept, as by PyTorch's
  /// `AveragedModel`. It starts as the parameter after the next update, and each later one makes it
  /// `ema_decay·average + (1 − ema_decay)·parameter`. It is less than 1.
  double ema_decay = 0;
};

/// Lowers a loss by changing parameters. It runs in the context of the loss.
class GRADINE_API Optimizer {
 public:
  Optimizer(Optimizer&&) noexcept;
  Optimizer& operator=(Optimizer&&) noexcept;
  ~Optimizer();

  /// These throw `InvalidArgument` for a bad rate or option, and unless there are floating
  /// parameters, each listed once. Averages are f32, or f64 for a parameter that is.
  static Optimizer sgd(std::vector<Var> parameters, double rate, const SgdOptions& options = {});
  static Optimizer adamw(std::vector<Var> parameters, double rate,
                         const AdamWOptions& options = {});

  /// One training step, which returns the loss as it was before. It is the only thing that
  /// advances parameters, running statistics and random counters. Its program is kept until
  /// another loss comes, so further steps allocate nothing. `loss` has one element, and if that or
  /// a gradient is not finite, the step throws `Diverged` and changes nothing.
  ///
  /// A parameter that the loss does not reach stays as it is, and so do its averages. A loss that
  /// reaches none is an `InvalidArgument`.
  ///
  /// At `Precision::f16` the loss is scaled so that small gradients survive. A step whose
  /// gradients overflow leaves the parameters alone, counts towards no update, and halves the
  /// scale.
  double step(const Var& loss);

  /// What `step` runs for this loss, before it changes the parameters.
  Program program(const Var& loss);

  /// The learning rate of the next step.
  double rate() const;
  /// Throws `InvalidArgument` unless the rate is finite and not negative.
  void set_rate(double rate);
  /// These parameters, which must be its own, take `factor` times the rate.
  void set_rate_factor(const std::vector<Var>& parameters, double factor);
  /// The same for a weight decay, which takes the place of the one in the optimiser's options.
  void set_weight_decay(const std::vector<Var>& parameters, double decay);

  const StepOptions& options() const;
  /// Replaces all three, at any step. An `ema_decay` of 0 drops the moving averages. Throws
  /// `InvalidArgument`, and changes nothing, for a value out of range.
  void set_options(const StepOptions& options);
  /// That of the last update before it was clipped, or NaN if that had no `max_gradient_norm`.
  double gradient_norm() const;

  /// Puts the moving averages in the parameters, to evaluate or to write the model, or with false
  /// the trained values again. Meanwhile steps and checkpoints throw `InvalidArgument`, as this
  /// does without an `ema_decay`. Running statistics stay: see `Trainer::fit_statistics`. So does a
  /// parameter that was written meanwhile.
  void use_ema(bool use = true);
  bool uses_ema() const;

  /// From the next step on, gradients and the loss pass through it. `{}` ends that.
  void set_exchange(GradientExchange exchange);
  /// The one that was set last. It lasts until the next is.
  const GradientExchange& exchange() const;

  /// "sgd" or "adamw".
  std::string_view name() const;
  /// In the order in which they were given.
  const std::vector<Var>& parameters() const;

  /// With the averages and the records, this is all that the optimiser has learnt. As options do,
  /// it may gain members.
  struct Counters {
    /// The steps that changed the parameters.
    std::int64_t steps = 0;
    /// It is used only at `Precision::f16`.
    double loss_scale = 0x1p14;
    /// Steps since the last overflow.
    std::int64_t clean_steps = 0;
    /// Steps whose gradients wait for the next update.
    std::int64_t accumulated = 0;
  };
  /// As they stand after the last step.
  Counters counters() const;
  /// Throws `InvalidArgument` for a negative count, or a scale outside 2⁻¹⁴ to 2²⁴.
  void set_counters(const Counters& counters);
  /// The running averages of a parameter's gradient, to read or to change: SGD's velocity, or
  /// AdamW's mean and square.
  std::vector<Tensor> averages(const Var& parameter) const;

  /// All else that is kept for one parameter. As options do, it may gain members.
  struct Record {
    double rate_factor = 1;
    double weight_decay = 0;
    /// Of the steps that wait for the next update. `Tensor()` if none has reached the parameter.
    Tensor gradient_sum{};
    /// `Tensor()` until the first update with an `ema_decay`.
    Tensor ema{};
    /// The updates that had no gradient for it, which AdamW's bias correction does not count.
    std::int64_t skipped = 0;
  };
  /// Its tensors are the optimiser's own, of the type of its averages.
  Record record(const Var& parameter) const;
  /// Copies the tensors. Throws `InvalidArgument` for a bad number or shape.
  void set_record(const Var& parameter, const Record& record);

 private:
  class State;
  explicit Optimizer(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

/// The learning rate of each step, counted from 0.
using Schedule = std::function<double(std::int64_t step)>;

/// From `peak` at step 0 along half a cosine wave, to 0 at step `steps` (1 or more) and after.
GRADINE_API Schedule cosine(double peak, std::int64_t steps);
/// A straight climb over `steps` steps to the first rate of `then`, which follows it.
GRADINE_API Schedule warm_up(std::int64_t steps, Schedule then);

}  // namespace gradine
