// The plans of the family. Each serves both forms of indices, and only the picks are made by the
// device's own steps.
#pragma once

#include "ops/indexing/loops.h"
#include "runtime/planner.h"

namespace gradine::indexing {

struct PickSteps {
  /// Runs `loop` from dense i64 `indices` to `picks`, and refuses an index that is out of range.
  void (*locate)(Planner&, const Locate& loop, const Buffer& indices, const Buffer& picks);
  /// Sorts scratch from `array_of<KeyedRow>`, and returns where it then lies.
  Buffer (*sorted)(Planner&, Buffer picks);
};

extern const PickSteps kCpuPickSteps;

/// Throws for the index at a row-major position of the indices, which its axis of x does not have.
[[noreturn]] void refuse_index(std::string_view op, const Shape& indices, Index position,
                               Index index, Index extent);
void plan_cpu_gather_elements(Planner& plan);

/// Tells the four kinds of operator apart by their ports.
Implementation implemented_with(const PickSteps& steps);

}  // namespace gradine::indexing
