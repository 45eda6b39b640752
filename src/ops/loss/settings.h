#pragma once

#include <gradine/ops/loss.h>

#include "ops/signature.h"

namespace gradine {

/// The options of any of the losses. Only smooth L1 reads beta.
inline SmoothL1Options settings_of(const Signature& call) {
  if (const auto* const own = std::any_cast<SmoothL1Options>(&call.any_options)) return *own;
  return {.reduction = call.options<LossOptions>().reduction};
}

}  // namespace gradine
