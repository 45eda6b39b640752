#pragma once

#include "core/geometry.h"
#include "ops/loss/settings.h"
#include "runtime/planner.h"

namespace gradine {

/// An input as dense `T`, after a step that throws unless all its values are from 0 to 1.
template <class T>
Buffer probabilities(Planner& plan, std::size_t position) {
  const Buffer values =
      plan.input(position, dtype_of<T>(), Layout::ordered(memory_order(plan.input(position))));
  plan.step([values, name = plan.signature().op->input(position).name](const Run& run) {
    const T* const data = run.data<T>(values);
    parallel_ranges(run.context(), values.count(), 1, [&](Index begin, Index end) {
      for (const T value : std::span(data + begin, data + end)) {
        require(value >= 0 && value <= 1, kBadProbability, name, +value);
      }
    });
  });
  return values;
}

}  // namespace gradine
