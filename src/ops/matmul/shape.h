#pragma once

#include "runtime/signature.h"

namespace gradine {

/// A product's operands as stacks of matrices of one rank. They differ from the tensors' own
/// shapes only in extents of 1.
struct MatmulShape {
  /// From the first two inputs. Throws if they do not fit.
  explicit MatmulShape(const Signature& call);

  Shape a;
  Shape b;
  Shape y;
  /// `y` without the axes that a vector operand lacks.
  Shape result;
};

/// The rows of a linear layer's data, and their length.
inline Shape as_matrix(const Spec& spec) {
  return {part_of(spec.shape(), 0, spec.rank() - 1).product(), spec.shape().back()};
}

/// For a call whose first inputs are a linear layer's x and w.
bool linear_gains_by_int16(const Signature& call);

}  // namespace gradine
