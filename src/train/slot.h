#pragma once

#include <gradine/optimizer.h>

#include "graph/node.h"
#include "train/call_batch.h"

namespace gradine {

/// Numbers that change from step to step, where a kernel can read them.
class Scalars {
 public:
  /// Makes each of `to` one of the values, with the type and the device of `like`. On a GPU,
  /// neighbours with equal values share one transfer, and their launches.
  void give(std::span<Tensor> to, const Tensor& like, const std::array<double, 3>& values,
            CallBatch& calls);

 private:
  struct Store {
    std::array<double, 3> values{};
    Tensor on_device;
    CachedPlan copy;
  };

  /// In f32 and in f64.
  std::array<Store, 2> stores_;
};

/// What an optimiser keeps for one parameter, and the kernel calls that change it.
class ParameterSlot {
 public:
  /// `op` is the update's operator, and `options` are its options.
  ParameterSlot(Var parameter, const Operator& op, std::any options);

  std::vector<Tensor> averages() const { return {outputs_.begin() + 1, outputs_.end()}; }
  Optimizer::Record record() const;
  void set_record(const Optimizer::Record& record);
  void set_rate_factor(double factor) { rate_factor_ = factor; }
  void set_weight_decay(double decay);
  /// Plans hold the context that they were made in.
  void forget_plans() { plans_ = {}; }

  /// Adds `factor` times the gradient to the sum.
  void accumulate(const Tensor& gradient, double factor, Scalars& scalars, CallBatch& calls);
  /// `Tensor()` if nothing has been added.
  Tensor gradient_sum() const { return has_sum_ ? sum_ : Tensor(); }
  void clear_sum() { has_sum_ = false; }

  /// Counts an update that has no gradient for it.
  void skip() { ++skipped_; }
  /// The optimiser's update number `step`, by `factor` times the gradient.
  void update(const Tensor& gradient, double factor, double rate, Index step, Scalars& scalars,
              CallBatch& calls);

  void update_ema(double decay, Scalars& scalars, CallBatch& calls);
  void drop_ema() { ema_ = {}; }
  /// A copy of the parameter that `load` can put back, or `Tensor()` if there is no average.
  Tensor backup() const { return ema_ ? copy_of(parameter_.storage()) : Tensor(); }
  /// Writes the parameter, unless this is `Tensor()`.
  void load(const Tensor& values);
  /// False if anything else has written the parameter since `load`.
  bool holds_loaded() const { return graph::node_of(parameter_).value_state.changed == loaded_; }

 private:
  const Context& own_context() const { return graph::node_of(parameter_).run_context(); }
  /// With the spec of the averages.
  Tensor copy_of(const Tensor& values) const;

  Var parameter_;
  const Operator* op_;
  std::any options_;
  double rate_factor_ = 1;
  Index skipped_ = 0;
  /// The parameter, its gradient, its averages, and the scalars.
  std::vector<Tensor> inputs_;
  /// The parameter and its averages.
  std::vector<Tensor> outputs_;
  /// It keeps its memory between updates.
  Tensor sum_;
  bool has_sum_ = false;
  Tensor ema_;
  graph::Stamp loaded_ = 0;
  struct Plans {
    CachedPlan update;
    CachedPlan start_sum;
    CachedPlan add_to_sum;
    CachedPlan ema;
  } plans_;
};

}  // namespace gradine
