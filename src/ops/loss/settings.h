#pragma once

#include <gradine/ops/loss.h>

#include "runtime/signature.h"

namespace gradine {

/// The options of any of the losses. Only smooth L1 reads beta.
inline SmoothL1Options settings_of(const Signature& call) {
  if (const auto* const own = std::any_cast<SmoothL1Options>(&call.any_options)) return *own;
  return {.reduction = call.options<LossOptions>().reduction};
}

inline double divisor_of(const Signature& call) {
  const bool is_mean = settings_of(call).reduction == LossReduction::mean;
  return is_mean ? static_cast<double>(call.inputs[0].count()) : 1;
}

inline constexpr std::string_view kBadProbability = "{} holds {}, expected values from 0 to 1";

}  // namespace gradine
