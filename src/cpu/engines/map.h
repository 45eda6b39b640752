// The elementwise engine.
#pragma once

#include "cpu/engines/map_kernels.h"
#include "runtime/planner.h"

namespace gradine {

/// A leaf is given no more of an operand at a time. The usual few stay in L1 together.
inline constexpr Index kMapTileBytes = 4096;

template <class T>
using AnyMapLeaf = std::function<MapLeaf<T>>;

/// Adds the steps that run `leaf` over the outputs' shape, to which the inputs broadcast. Buffers
/// may have any type and layout, and outputs may accumulate. The leaf sees only contiguous `T`.
template <class T>
void add_map(Planner& plan, const AnyMapLeaf<T>& leaf, const std::vector<Buffer>& inputs,
             const std::vector<Buffer>& outputs, const MapConstants& constants = {});

}  // namespace gradine
