#pragma once

#include <gradine/ops/loss.h>

#include "runtime/signature.h"

namespace gradine {

/// The options of any of the elementwise losses, each of which reads only its own.
struct LossSettings {
  LossReduction reduction;
  double beta = 0;
  double gamma = 0;
  /// The weights of targets of 0 and of 1.
  std::array<double, 2> weights{1, 1};
};

inline LossSettings settings_of(const Signature& call) {
  if (const auto* const smooth = std::any_cast<SmoothL1Options>(&call.any_options)) {
    return {.reduction = smooth->reduction, .beta = smooth->beta};
  }
  const auto* const focal = std::any_cast<FocalLossOptions>(&call.any_options);
  if (focal == nullptr) return {call.options<LossOptions>().reduction};
  LossSettings settings{.reduction = focal->reduction, .gamma = focal->gamma};
  if (focal->alpha >= 0) settings.weights = {1 - focal->alpha, focal->alpha};
  return settings;
}

inline double divisor_of(const Signature& call) {
  if (settings_of(call).reduction != LossReduction::mean) return 1;
  const bool is_focal = call.any_options.type() == typeid(FocalLossOptions);
  return static_cast<double>(std::max<Index>(call.inputs[0].count(), is_focal ? 1 : 0));
}

inline constexpr std::string_view kBadProbability = "{} holds {}, expected values from 0 to 1";

}  // namespace gradine
