#include <gradine/optimizer.h>

#include <cmath>
#include <numbers>

#include "core/index.h"
#include "core/text.h"

namespace gradine {

Schedule cosine(double peak, Index steps) {
  require_magnitude("cosine: peak", peak);
  require(steps >= 1, "cosine: steps is {}, expected 1 or more", steps);
  return [=](Index step) {
    const double done = static_cast<double>(std::clamp<Index>(step, 0, steps)) / steps;
    return peak * (1 + std::cos(std::numbers::pi * done)) / 2;
  };
}

Schedule warm_up(Index steps, Schedule then) {
  require(steps >= 0, "warm_up: steps is {}, expected 0 or more", steps);
  require(then != nullptr, "warm_up: there is no schedule to follow it");
  return [steps, then = std::move(then)](Index step) {
    return step < steps ? then(0) * (step + 1) / (steps + 1) : then(step - steps);
  };
}

}  // namespace gradine
