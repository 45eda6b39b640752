#pragma once

#include <gradine/ops/optimizer.h>

#include <cmath>

#include "runtime/reference.h"

namespace gradine::reference {

inline void sgd_step(const Arrays& arrays) {
  const auto& options = arrays.options<SgdOptions>();
  const std::vector<Array>& in = arrays.inputs;
  const double rate = in[3][0];
  const double scale = in[4][0];
  for (Index i = 0; i < in[0].count(); ++i) {
    const double w = in[0][i];
    const double gradient = scale * in[1][i] + options.weight_decay * w;
    const double velocity = options.momentum * in[2][i] + gradient;
    const double direction = options.nesterov ? gradient + options.momentum * velocity : velocity;
    arrays.outputs[0][i] = w - rate * direction;
    arrays.outputs[1][i] = velocity;
  }
}

inline void adamw_step(const Arrays& arrays) {
  const auto& [beta1, beta2, epsilon, weight_decay] = arrays.options<AdamWOptions>();
  const std::vector<Array>& in = arrays.inputs;
  const double rate = in[4][0];
  const double scale = in[5][0];
  const double step = in[6][0];
  for (Index i = 0; i < in[0].count(); ++i) {
    const double w = in[0][i];
    const double gradient = scale * in[1][i];
    const double mean = beta1 * in[2][i] + (1 - beta1) * gradient;
    const double square = beta2 * in[3][i] + (1 - beta2) * gradient * gradient;
    const double unbiased_mean = mean / (1 - std::pow(beta1, step));
    const double unbiased_square = square / (1 - std::pow(beta2, step));
    arrays.outputs[0][i] =
        w - rate * (weight_decay * w + unbiased_mean / (std::sqrt(unbiased_square) + epsilon));
    arrays.outputs[1][i] = mean;
    arrays.outputs[2][i] = square;
  }
}

inline void ema_step(const Arrays& arrays) {
  const std::vector<Array>& in = arrays.inputs;
  const double share = in[2][0];
  for (Index i = 0; i < in[0].count(); ++i) {
    arrays.outputs[0][i] = (1 - share) * in[0][i] + share * in[1][i];
  }
}

}  // namespace gradine::reference
