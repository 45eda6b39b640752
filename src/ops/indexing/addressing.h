// What the indices of a problem address. Both forms come to the same: x is a dense matrix, and each
// tuple of indices picks one of its rows. By element, tuples and rows have a length of 1.
#pragma once

#include <gradine/ops/indexing.h>

#include "runtime/signature.h"

namespace gradine::indexing {

struct Addressing {
  /// Throws `InvalidArgument` unless the indices, the second input, suit an x of this shape.
  Addressing(const Signature& call, const Shape& x);

  /// The shape of the indices, less the axis of the tuples if they have one.
  Shape tuples;
  /// A tuple indexes these axes of x, and a row is all axes from `row_axis` on.
  int first_axis = 0;
  int length = 1;
  int row_axis = 0;
  /// On the axes of x below this that it does not index, a tuple's own place is its index.
  int shared_axes = 0;
  /// The shape of what a gather gives and a scatter takes.
  Shape picked;
  ScatterReduction reduction = ScatterReduction::add;

 private:
  void by_element(const Shape& x, const Shape& indices, Index axis);
  void by_tuple(const Shape& x, const Shape& indices, Index batch_dims);
};

}  // namespace gradine::indexing
