// Plans the stencils of pooling and resizing on a GPU.
#pragma once

#include "gpu/engines/launch.h"
#include "gpu/kernels/stencil.h"

namespace gradine::gpu {

/// How the inputs and outputs of one spatial axis reach each other.
struct AxisReaches {
  struct Side {
    /// `extent` targets, each of which reads up to about `most` sources that lie `step` apart.
    Index extent;
    Index most;
    Index step = 1;
  };

  Side outputs;
  Side inputs;
};

struct Stencils {
  /// `x` is the input or its gradient, and `bundle` is the kernels' `kBundle`.
  Stencils(const Spec& x, const std::array<AxisReaches, 3>& axes, int bundle);

  /// The layout of all tensors: channels first or last, whichever `x` is nearer to.
  Layout layout;
  Stencil forward;
  Stencil backward;
  /// The length of the table of `Reach`.
  Index entries = 0;
};

/// True if a call must be computed in `double`: for its type, for pixels or bundles that 32 bits
/// cannot number, or for sums of `terms` terms, which are too long for one f32 accumulator.
bool needs_double(const Signature& call, Index terms);

}  // namespace gradine::gpu
