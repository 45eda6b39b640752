#pragma once

#include <gradine/ops/loss.h>

#include <cmath>

#include "runtime/cached_plan.h"

namespace gradine {

/// The L2 norm of several tensors together. Their squares are formed and added in f64, in which no
/// f32 gradient overflows.
class GradientNorm {
 public:
  /// `gradient(i)` is the same parameter's at each call, or `Tensor()`.
  template <class Gradient>
  double of(std::size_t count, const Gradient& gradient, const Context& context) {
    add_squares_.resize(count);
    bool is_started = false;
    for (std::size_t i = 0; i < count; ++i) {
      const Tensor terms = gradient(i);
      if (!terms) continue;
      if (!std::exchange(is_started, true)) start(terms.device(), context);
      const Spec zeros(terms.shape(), DType::f64, Layout::strided(Dims::filled(terms.rank(), 0)),
                       terms.device());
      add_squares_[i].run("mse_loss", LossOptions{LossReduction::sum},
                          std::array{terms, Tensor::wrap(zero_.data(), zeros)}, {&total_, 1},
                          context, true);
    }
    double total = 0;
    if (is_started) {
      read_.run("reorder", {}, {&total_, 1}, std::array{Tensor::wrap(&total, Shape())}, context);
    }
    return std::sqrt(total);
  }

 private:
  void start(Device device, const Context& context) {
    if (!zero_ || zero_.device() != device) {
      zero_ = Tensor::zeros(Spec({}, DType::f64, {}, device), context);
      total_ = Tensor::empty(zero_, context);
    }
    clear_.run("reorder", {}, {&zero_, 1}, {&total_, 1}, context);
  }

  Tensor zero_;
  Tensor total_;
  CachedPlan clear_;
  std::vector<CachedPlan> add_squares_;
  CachedPlan read_;
};

}  // namespace gradine
