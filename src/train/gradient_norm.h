#pragma once

#include <gradine/ops/loss.h>

#include <cmath>
#include <numeric>

#include "train/call_batch.h"

namespace gradine {

/// The L2 norm of several tensors together. Their squares are formed and added in f64, in which no
/// f32 gradient overflows.
class GradientNorm {
 public:
  /// `gradient(i)` is the same parameter's at each call, or `Tensor()`.
  template <class Gradient>
  double of(std::size_t count, const Gradient& gradient, const Context& context) {
    add_squares_.resize(count);
    Index given = 0;
    calls_.run(context, [&] {
      for (std::size_t i = 0; i < count; ++i) {
        const Tensor terms = gradient(i);
        if (!terms) continue;
        if (given == 0) start(terms.device(), context);
        const Spec zeros(terms.shape(), DType::f64, Layout::strided(Dims::filled(terms.rank(), 0)),
                         terms.device());
        void* const sum = sums_.mutable_data<double>() + given++;
        calls_.add(add_squares_[i], "mse_loss", LossOptions{LossReduction::sum},
                   std::array{terms, Tensor::wrap(zero_.data(), zeros)},
                   std::array{Tensor::wrap(sum, zero_.spec())});
      }
    });
    if (given == 0) return 0;
    read_.run("reorder", {}, {&sums_, 1},
              std::array{Tensor::wrap(host_sums_.data(), sums_.shape())}, context);
    return std::sqrt(std::accumulate(host_sums_.begin(), host_sums_.begin() + given, 0.0));
  }

 private:
  void start(Device device, const Context& context) {
    if (zero_ && zero_.device() == device) return;
    zero_ = Tensor::zeros(Spec({}, DType::f64, {}, device), context);
    sums_ = Tensor::zeros(Spec({std::ssize(add_squares_)}, DType::f64, {}, device), context);
    host_sums_.resize(add_squares_.size());
  }

  Tensor zero_;
  /// Of each gradient's squares.
  Tensor sums_;
  std::vector<double> host_sums_;
  CallBatch calls_;
  std::vector<CachedPlan> add_squares_;
  CachedPlan read_;
};

}  // namespace gradine
