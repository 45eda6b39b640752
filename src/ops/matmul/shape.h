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

}  // namespace gradine
