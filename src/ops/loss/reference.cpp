#include "ops/loss/reference.h"

#include <cmath>

#include "ops/loss/dice.h"
#include "ops/loss/settings.h"

namespace gradine::reference {
namespace {

/// The loss of one element, and its slopes along the prediction and the target.
struct ElementLoss {
  double loss;
  std::array<double, 2> slopes;
};

void evaluate(const Arrays& arrays, const std::function<ElementLoss(double p, double t)>& term_of) {
  const Array& prediction = arrays.inputs[0];
  const LossReduction reduction = settings_of(arrays.signature).reduction;
  const double divisor = reduction == LossReduction::mean ? prediction.count() : 1;
  const bool is_forward = arrays.inputs.size() == 2;
  for (Index i = 0; i < prediction.count(); ++i) {
    const ElementLoss term = term_of(prediction[i], arrays.inputs[1][i]);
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
  evaluate(arrays, [](double p, double t) -> ElementLoss {
    return {(p - t) * (p - t), {2 * (p - t), 2 * (t - p)}};
  });
}

void smooth_l1_loss(const Arrays& arrays) {
  const double beta = settings_of(arrays.signature).beta;
  evaluate(arrays, [beta](double p, double t) -> ElementLoss {
    const double error = p - t;
    const double sign = (error > 0) - (error < 0);
    if (std::abs(error) >= beta) return {std::abs(error) - beta / 2, {sign, -sign}};
    return {error * error / (2 * beta), {error / beta, -error / beta}};
  });
}

void binary_cross_entropy(const Arrays& arrays) {
  evaluate(arrays, [](double p, double t) -> ElementLoss {
    const double yes = std::log(p);
    const double no = std::log1p(-p);
    return {-t * std::max(yes, -100.0) - (1 - t) * std::max(no, -100.0),
            {(p - t) / std::max(p * (1 - p), 1e-12), no - yes}};
  });
}

void binary_cross_entropy_with_logits(const Arrays& arrays) {
  evaluate(arrays, [](double p, double t) -> ElementLoss {
    return {t * softplus(-p) + (1 - t) * softplus(p), {1 / (1 + std::exp(-p)) - t, -p}};
  });
}

void sigmoid_focal_loss(const Arrays& arrays) {
  // With no elements there is nothing to add, and no mean to take.
  if (arrays.inputs[0].count() == 0) return;
  const double alpha = arrays.options<FocalLossOptions>().alpha;
  const double gamma = arrays.options<FocalLossOptions>().gamma;
  evaluate(arrays, [=](double p, double t) -> ElementLoss {
    const double yes = 1 / (1 + std::exp(-p));
    const double no = 1 / (1 + std::exp(p));
    const double entropy = t * softplus(-p) + (1 - t) * softplus(p);
    const double wrong = yes * (1 - t) + no * t;
    const double weight = alpha < 0 ? 1 : alpha * t + (1 - alpha) * (1 - t);
    const double focus = std::pow(wrong, gamma);
    const double dfocus = wrong == 0 ? 0 : gamma * std::pow(wrong, gamma - 1);
    return {
        weight * focus * entropy,
        {weight * (focus * (yes * (1 - t) - no * t) + dfocus * (1 - 2 * t) * yes * no * entropy),
         (alpha < 0 ? 0 : 2 * alpha - 1) * focus * entropy +
             weight * (dfocus * (no - yes) * entropy - focus * p)}};
  });
}

void dice_loss(const Arrays& arrays) {
  const auto& options = arrays.options<DiceLossOptions>();
  const Array& p = arrays.inputs[0];
  const Array& t = arrays.inputs[1];
  Shape masks = p.shape;
  for (const Index axis : dice::mask_axes(options, masks.size())) masks[axis] = 1;
  std::vector<double> storage(2 * masks.product(), options.smoothing);
  const Array above{masks, std::span(storage).first(masks.product())};
  const Array below{masks, std::span(storage).last(masks.product())};
  for_each_index(p.shape, [&](const Dims& i) {
    above.broadcast_at(i) += 2 * p.at(i) * t.at(i);
    below.broadcast_at(i) += p.at(i) + t.at(i);
  });

  const double divisor = options.reduction == LossReduction::mean ? masks.product() : 1;
  const Shape losses = options.reduction == LossReduction::none ? masks : Shape();
  if (arrays.inputs.size() == 2) {
    return for_each_index(masks, [&](const Dims& i) {
      const double loss = below.at(i) == 0 ? 0 : 1 - above.at(i) / below.at(i);
      arrays.outputs[0].reshaped(losses).broadcast_at(i) += loss / divisor;
    });
  }
  for_each_index(p.shape, [&](const Dims& i) {
    const double size = below.broadcast_at(i);
    const double dy = arrays.inputs[2].reshaped(losses).broadcast_at(i) / divisor;
    for (const std::size_t side : {0, 1}) {
      if (!arrays.outputs[side] || size == 0) continue;
      const double other = arrays.inputs[1 - side].at(i);
      arrays.outputs[side].at(i) = dy * (above.broadcast_at(i) - 2 * other * size) / (size * size);
    }
  });
}

}  // namespace gradine::reference
