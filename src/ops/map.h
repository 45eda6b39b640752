// The elementwise engine.
#pragma once

#include "ops/planner.h"
#include "simd/map.h"

namespace gradine {

/// Adds the steps that run `leaf` over the outputs' shape, to which the inputs broadcast. Buffers
/// may have any type and layout, and outputs may accumulate. The leaf sees only contiguous `T`.
template <class T>
void add_map(Planner& plan, MapLeaf<T>* leaf, const std::vector<Buffer>& inputs,
             const std::vector<Buffer>& outputs, const MapConstants& constants = {});

}  // namespace gradine
