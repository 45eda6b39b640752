// The positions of the ports, which the three kinds of norm share.
#pragma once

#include <cstddef>

namespace gradine::norm {

/// Only batch norm has the last two inputs and outputs.
namespace forward {
enum Input : std::size_t { kX, kScale, kBias, kRunningMean, kRunningVariance };
enum Result : std::size_t { kY, kMean, kInverseDeviation, kNextMean, kNextVariance };
}  // namespace forward

namespace backward {
enum Input : std::size_t { kX, kDy, kScale, kMean, kInverseDeviation };
enum Result : std::size_t { kDx, kDscale, kDbias };
}  // namespace backward

}  // namespace gradine::norm
