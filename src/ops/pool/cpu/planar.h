// The passes over row-major tensors that need no transposition.
#pragma once

#include "cpu/engines/strips.h"
#include "ops/pool/cpu/kernels.h"
#include "ops/pool/cpu/planar_kernels.h"
#include "ops/pool/pooling.h"

namespace gradine::pool {

/// True if `x` is row-major, and its windows slide along rows that vectors can follow.
bool slides_along_rows(const Pooling& pooling, const Spec& x);

/// True if windows that are two columns wide cover each layer's rows once, as tiles do.
bool tiles_in_pairs(const Pooling& pooling);

/// The sources of each output, or `backward`, of each input.
Slide slide_of(const Axis& width, bool backward);

/// These add a step on row-major f32 buffers. `divisors` says whether the width's spans have any.
void add_planar_average(Planner& plan, const StripAxes& axes, const Slide& slide, bool divisors,
                        const Buffer& from, const Buffer& to);
/// The gradient of an average whose windows are such tiles.
void add_enlargement(Planner& plan, const Pooling& pooling, double divisor, const Buffer& dy,
                     const Buffer& dx);
void add_planar_max(Planner& plan, const StripAxes& axes, const Slide& slide, const Buffer& x,
                    const Buffer& y, const Buffer& positions);

/// Adds the step that sets `dx` to the sum of the `dy` whose position is there, for any windows.
template <class T>
void add_scatter(Planner& plan, const Buffer& positions, const Buffer& dy, const Buffer& dx);

}  // namespace gradine::pool
