// Plans the stencils of pooling and resizing on a GPU.
#pragma once

#include "gpu/stencil.h"
#include "ops/cuda/launch.h"

namespace gradine::gpu {

/// How the inputs and outputs of one spatial axis reach each other.
struct AxisReaches {
  struct Side {
    /// The number of its targets, about the most sources that one has, and the step between these.
    Index extent;
    Index most;
    Index step = 1;
  };

  Side outputs;
  Side inputs;
};

struct Stencils {
  /// `x` is the input or its gradient.
  Stencils(const Spec& x, const std::array<AxisReaches, 3>& axes);

  /// Of all tensors: channels first or last, whichever `x` is nearer to.
  Layout layout;
  Stencil forward;
  Stencil backward;
  /// In the table of `Reach`.
  Index entries = 0;
};

/// As `by_type`, but planes whose pixels 32 bits cannot number go to `f64` too.
PlanFunction by_type_and_plane(PlanFunction f32, PlanFunction f64);

}  // namespace gradine::gpu
