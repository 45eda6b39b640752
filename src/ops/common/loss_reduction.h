#pragma once

#include <gradine/ops/loss_reduction.h>

#include "core/names.h"

namespace gradine {

template <>
inline constexpr std::array kNames<LossReduction>{"mean", "sum", "none"};

}  // namespace gradine
