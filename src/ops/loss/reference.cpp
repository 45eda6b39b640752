#include "ops/loss/reference.h"

#include <cmath>

#include "ops/loss/settings.h"

namespace gradine::reference {
namespace {

/// The loss of one element, and its slopes along the prediction and the target.
struct Term {
  double loss;
  std::array<double, 2> slopes;
};

void evaluate(const Arrays& arrays, const std::function<Term(double p, double t)>& term_of) {
  const Array& prediction = arrays.inputs[0];
  const LossReduction reduction = settings_of(arrays.signature).reduction;
  const double divisor = reduction == LossReduction::mean ? prediction.count() : 1;
  const bool is_forward = arrays.inputs.size() == 2;
  for (Index i = 0; i < prediction.count(); ++i) {
    const Term term = term_of(prediction[i], arrays.inputs[1][i]);
    const Index place = reduction == LossReduction::none ? i : 0;
    if (is_forward) {
      arrays.outputs[0][place] += term.loss;
      continue;
    }
    for (std::size_t side = 0; side < term.slopes.size(); ++side) {
      const Array& gradient = arrays.outputs[side];
      if (gradient) gradient[i] = term.slopes[side] * arrays.inputs[2][place] / divisor;
    }
  }
  if (is_forward && reduction == LossReduction::mean) arrays.outputs[0][0] /= divisor;
}

/// ln(1 + eˣ)
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

}  // namespace

void mse_loss(const Arrays& arrays) {
  evaluate(arrays, [](double p, double t) -> Term {
    return {(p - t) * (p - t), {2 * (p - t), 2 * (t - p)}};
  });
}

void smooth_l1_loss(const Arrays& arrays) {
  const double beta = settings_of(arrays.signature).beta;
  evaluate(arrays, [beta](double p, double t) -> Term {
    const double error = p - t;
    const double sign = (error > 0) - (error < 0);
    if (std::abs(error) >= beta) return {std::abs(error) - beta / 2, {sign, -sign}};
    return {error * error / (2 * beta), {error / beta, -error / beta}};
  });
}

void binary_cross_entropy(const Arrays& arrays) {
  evaluate(arrays, [](double p, double t) -> Term {
    const double yes = std::log(p);
    const double no = std::log1p(-p);
    return {-t * std::max(yes, -100.0) - (1 - t) * std::max(no, -100.0),
            {(p - t) / std::max(p * (1 - p), 1e-12), no - yes}};
  });
}

void binary_cross_entropy_with_logits(const Arrays& arrays) {
  evaluate(arrays, [](double p, double t) -> Term {
    return {t * softplus(-p) + (1 - t) * softplus(p), {1 / (1 + std::exp(-p)) - t, -p}};
  });
}

}  // namespace gradine::reference
