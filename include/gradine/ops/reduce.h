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

/// The sum of no elements is 0.
GRADINE_API Tensor sum(const Tensor& x, const Output& y = {}, const ReduceOptions& options = {},
                       const Context& context = {});
/// Repeats `dy` along the reduced axes. `dx` needs a shape.
GRADINE_API Tensor sum_backward(const Tensor& dy, const Output& dx,
                                const ReduceOptions& options = {}, const Context& context = {});

/// The mean of no elements is NaN.
GRADINE_API Tensor mean(const Tensor& x, const Output& y = {}, const ReduceOptions& options = {},
                        const Context& context = {});
/// As `sum_backward`, over the number of elements in each mean.
GRADINE_API Tensor mean_backward(const Tensor& dy, const Output& dx,
                                 const ReduceOptions& options = {}, const Context& context = {});

/// NaN wins. An empty axis has no maximum, and is an error.
GRADINE_API Tensor max(const Tensor& x, const Output& y = {}, const ReduceOptions& options = {},
                       const Context& context = {});
/// Tied elements share the gradient equally. Where the maximum is NaN, so are all its gradients.
GRADINE_API Tensor max_backward(const Tensor& x, const Tensor& dy, const Output& dx = {},
                                const ReduceOptions& options = {}, const Context& context = {});

/// Sums `x` down to the shape of `y`, which broadcasts to that of `x`: the gradient of a broadcast.
GRADINE_API Tensor sum_to(const Tensor& x, const Output& y, const Context& context = {});

}  // namespace ops

/// Each expression computes what the kernel of its name does.
GRADINE_API Var sum(const Var& x, const ReduceOptions& options = {});
GRADINE_API Var mean(const Var& x, const ReduceOptions& options = {});
GRADINE_API Var max(const Var& x, const ReduceOptions& options = {});

}  // namespace gradine
