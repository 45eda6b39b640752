// Reductions over axes. Sums are added in a tree that depends on the shape alone.
//
// The forward calls but `sum_to` take any type. Sums of integers and of booleans are i64, exact,
// and wrap around on overflow. Their means are f32.
#pragma once

#include <gradine/output.h>
#include <gradine/var.h>

namespace gradine {

struct GRADINE_API ReduceOptions {
  /// Negative axes count from the end. None means all.
  Ints axes{};
  /// Keeps the reduced axes, with an extent of 1.
  bool keep_dims = false;
};

struct GRADINE_API CumsumOptions {
  std::int64_t axis = 0;
  /// Leaves each element out of its own sum, so that the first sum is 0.
  bool exclusive = false;
  /// Sums from the end of the axis.
  bool reverse = false;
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

/// As `max` and its gradient, for the least element.
GRADINE_API Tensor min(const Tensor& x, const Output& y = {}, const ReduceOptions& options = {},
                       const Context& context = {});
GRADINE_API Tensor min_backward(const Tensor& x, const Tensor& dy, const Output& dx = {},
                                const ReduceOptions& options = {}, const Context& context = {});

/// Booleans: whether any element is other than 0, and whether all are. Of no elements, `any` is
/// false and `all` is true.
GRADINE_API Tensor any(const Tensor& x, const Output& y = {}, const ReduceOptions& options = {},
                       const Context& context = {});
GRADINE_API Tensor all(const Tensor& x, const Output& y = {}, const ReduceOptions& options = {},
                       const Context& context = {});

/// The running sum along an axis. Floats are added in f64.
GRADINE_API Tensor cumsum(const Tensor& x, const Output& y = {}, const CumsumOptions& options = {},
                          const Context& context = {});
/// The running sum of `dy` in the other direction.
GRADINE_API Tensor cumsum_backward(const Tensor& dy, const Output& dx = {},
                                   const CumsumOptions& options = {}, const Context& context = {});

/// Sums `x` down to the shape of `y`, which broadcasts to that of `x`: the gradient of a broadcast.
GRADINE_API Tensor sum_to(const Tensor& x, const Output& y, const Context& context = {});

}  // namespace ops

/// Each expression computes what the kernel of its name does.
GRADINE_API Var sum(const Var& x, const ReduceOptions& options = {});
GRADINE_API Var mean(const Var& x, const ReduceOptions& options = {});
GRADINE_API Var max(const Var& x, const ReduceOptions& options = {});
GRADINE_API Var min(const Var& x, const ReduceOptions& options = {});
GRADINE_API Var any(const Var& x, const ReduceOptions& options = {});
GRADINE_API Var all(const Var& x, const ReduceOptions& options = {});
GRADINE_API Var cumsum(const Var& x, const CumsumOptions& options = {});

}  // namespace gradine
