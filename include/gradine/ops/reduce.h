// Reductions over axes. Sums are added in a tree that depends on the shape alone.
#pragma once

#include <gradine/output.h>
#include <gradine/var.h>

namespace gradine {

struct ReduceOptions {
  /// Negative axes count from the end. None means all.
  Ints axes{};
  /// Keeps the reduced axes, with an extent of 1.
  bool keep_dims = false;
};

namespace ops {

GRADINE_API Tensor sum(const Tensor& x, const Output& y = {}, const ReduceOptions& options = {},
                       const Context& context = {});
/// `dx` needs a shape.
GRADINE_API Tensor sum_backward(const Tensor& dy, const Output& dx,
                                const ReduceOptions& options = {}, const Context& context = {});

/// Sums `x` down to the shape of `y`, which broadcasts to that of `x`: the gradient of a broadcast.
GRADINE_API Tensor sum_to(const Tensor& x, const Output& y, const Context& context = {});

}  // namespace ops

GRADINE_API Var sum(const Var& x, const ReduceOptions& options = {});

}  // namespace gradine
