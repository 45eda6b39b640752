// The elementwise engine.
#pragma once

#include "cpu/engines/map_kernels.h"
#include "runtime/planner.h"

namespace gradine {

/// A microkernel is given no more of an operand at a time. The usual few stay in L1 together.
inline constexpr Index kMapTileBytes = 4096;

template <class T>
using AnyMapKernel = std::function<MapKernel<T>>;
using AnyConvertingKernel = std::function<ConvertingKernel>;

/// Adds the steps that run `microkernel` over the outputs' shape, to which the inputs broadcast.
/// Buffers may have any type and layout, and outputs may accumulate. The microkernel sees only
/// contiguous `T`, which is `float`, `double`, `Index` or `bool`. If there is a `converting` one of
/// the same function, that runs in its place, and sees 16-bit operands as they are.
template <class T>
void add_map(Planner& plan, const AnyMapKernel<T>& microkernel, const std::vector<Buffer>& inputs,
             const std::vector<Buffer>& outputs, const MapConstants& constants = {},
             const AnyConvertingKernel& converting = {});

}  // namespace gradine
