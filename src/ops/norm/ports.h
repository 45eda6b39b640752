// The positions of the ports, which batch, group and layer norm share.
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

/// RMS norm has no bias and no mean, so its inverse deviation comes one place earlier.
namespace rms {
inline constexpr std::size_t kResultInverse = forward::kInverseDeviation - 1;
inline constexpr std::size_t kInputInverse = backward::kInverseDeviation - 1;
}  // namespace rms

}  // namespace gradine::norm
