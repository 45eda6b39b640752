// The measures of overlap as maps over pairs of boxes, on any device.
#pragma once

#include "ops/box/formula.h"
#include "runtime/planner.h"

namespace gradine::boxes {

/// A device's elementwise steps. The inputs start with eight coordinates, which broadcast: the two
/// ends of a box along one axis, those of its partner, and the same along the other axis.
struct Maps {
  using Map = void(Planner&, const Formula<double>&, const std::vector<Buffer>& inputs,
                   const std::vector<Buffer>& outputs);

  /// Gives the pair's value.
  Map* value;
  /// Takes dy as well, and gives the gradients of the first two coordinates. By symmetry that
  /// serves for all eight.
  Map* gradients;
};

/// The shape with an element for each pair. Throws `InvalidArgument` for boxes that do not pair.
Shape pairs_shape(const Signature& call, Measure measure);

/// Plans a forward or a backward operator, as its inputs say.
PlanFunction planned_with(Measure measure, const Maps& f32, const Maps& f64);

}  // namespace gradine::boxes
