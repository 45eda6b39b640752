// Gathers and scatters by element and by index tuple, as ONNX defines them, on tensors of any type.
// Negative axes and indices count from the end. An index that is out of range is an error that
// names it. On a GPU the kernel stays in bounds, and the error comes at the next synchronisation.
#pragma once

#include <gradine/ops/slicing.h>

namespace gradine {

/// What becomes of an element of `x` that updates land on. They are applied in the row-major order
/// of `indices`. Floats are combined in f64, and integers wrap around on overflow.
enum class ScatterReduction : std::uint8_t {
  /// The last update takes its place, and gets all of the gradient.
  none,
  add,
  mul,
  /// NaN wins. Tied values, that of `x` included, share the gradient equally.
  max,
  min
};

struct GRADINE_API ScatterElementsOptions {
  std::int64_t axis = 0;
  ScatterReduction reduction = ScatterReduction::none;
};

struct GRADINE_API GatherNdOptions {
  /// The leading axes that `x` and `indices` share.
  std::int64_t batch_dims = 0;
};

struct GRADINE_API ScatterNdOptions {
  ScatterReduction reduction = ScatterReduction::none;
  /// As in `GatherNdOptions`.
  std::int64_t batch_dims = 0;
};

namespace ops {

/// One that was skipped, by passing `{}` for it, is `Tensor()`.
struct ScatterGradients {
  Tensor dx;
  Tensor dupdates;
};

/// PyTorch's `gather`. On axis 1, `y[i, j, k] = x[i, indices[i, j, k], k]`. `indices` has the rank
/// of `x`, and on the other axes no greater extents.
GRADINE_API Tensor gather_elements(const Tensor& x, const Tensor& indices, const Output& y = {},
                                   const GatherOptions& options = {}, const Context& context = {});
/// The gradients of a repeated index are added. `dx` needs a shape.
GRADINE_API Tensor gather_elements_backward(const Tensor& dy, const Tensor& indices,
                                            const Output& dx, const GatherOptions& options = {},
                                            const Context& context = {});

/// PyTorch's `scatter` and `scatter_reduce`: a copy of `x`, in which each of `updates` lands where
/// `gather_elements` would have read it. `updates` has the shape of `indices`, and a type of the
/// same kind as that of `x`: floating, integer or boolean. The result has the type of `x`.
GRADINE_API Tensor scatter_elements(const Tensor& x, const Tensor& indices, const Tensor& updates,
                                    const Output& y = {},
                                    const ScatterElementsOptions& options = {},
                                    const Context& context = {});
GRADINE_API ScatterGradients scatter_elements_backward(const Tensor& x, const Tensor& indices,
                                                       const Tensor& updates, const Tensor& dy,
                                                       const Output& dx = make(),
                                                       const Output& dupdates = make(),
                                                       const ScatterElementsOptions& options = {},
                                                       const Context& context = {});

/// The last axis of `indices` holds tuples, each of which indexes the first axes of `x` after the
/// batch axes. With tuples of two, `y[i, ...] = x[indices[i, 0], indices[i, 1], ...]`. The result
/// has the other axes of `indices`, and then the remaining axes of `x`.
GRADINE_API Tensor gather_nd(const Tensor& x, const Tensor& indices, const Output& y = {},
                             const GatherNdOptions& options = {}, const Context& context = {});
/// The gradients of a repeated tuple are added. `dx` needs a shape.
GRADINE_API Tensor gather_nd_backward(const Tensor& dy, const Tensor& indices, const Output& dx,
                                      const GatherNdOptions& options = {},
                                      const Context& context = {});

/// As `scatter_elements`, where `updates` has the shape that `gather_nd` would give.
GRADINE_API Tensor scatter_nd(const Tensor& x, const Tensor& indices, const Tensor& updates,
                              const Output& y = {}, const ScatterNdOptions& options = {},
                              const Context& context = {});
GRADINE_API ScatterGradients scatter_nd_backward(const Tensor& x, const Tensor& indices,
                                                 const Tensor& updates, const Tensor& dy,
                                                 const Output& dx = make(),
                                                 const Output& dupdates = make(),
                                                 const ScatterNdOptions& options = {},
                                                 const Context& context = {});

}  // namespace ops

/// Each expression computes what the kernel of its name does.
GRADINE_API Var gather_elements(const Var& x, const Var& indices, std::int64_t axis = 0);
GRADINE_API Var scatter_elements(const Var& x, const Var& indices, const Var& updates,
                                 const ScatterElementsOptions& options = {});
GRADINE_API Var gather_nd(const Var& x, const Var& indices, const GatherNdOptions& options = {});
GRADINE_API Var scatter_nd(const Var& x, const Var& indices, const Var& updates,
                           const ScatterNdOptions& options = {});

}  // namespace gradine
