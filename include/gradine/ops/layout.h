// Operators that move elements and compute nothing. They take every type, and convert between
// any two: floating types round to nearest even, and integers truncate and saturate.
#pragma once

#include <gradine/output.h>
#include <gradine/var.h>

namespace gradine {

struct GRADINE_API PermuteOptions {
  /// Axis `i` of the result is axis `order[i]` of the input. Negative axes count from the end.
  Dims order{};
};

struct GRADINE_API ReshapeOptions {
  /// One extent may be -1, and takes what is left.
  Shape shape{};
  /// The input's first `keep` axes go before `shape`, whatever their extents are.
  std::int64_t keep = 0;
};

namespace ops {

/// Copies `x` into the layout and the type of `y`.
GRADINE_API Tensor reorder(const Tensor& x, const Output& y, const Context& context = {});

/// Permutes logical axes. A result that the library makes has the layout of `x`, so a blocked
/// one is blocked on its new axis 1.
GRADINE_API Tensor permute(const Tensor& x, const Output& y, const PermuteOptions& options,
                           const Context& context = {});

/// Copies `x` to another shape, in logical row-major order. With no options, to the shape of `y`.
GRADINE_API Tensor reshape(const Tensor& x, const Output& y, const ReshapeOptions& options = {},
                           const Context& context = {});

/// Stretches `x` to the shape of `y`, by NumPy's rule.
GRADINE_API Tensor broadcast(const Tensor& x, const Output& y, const Context& context = {});

}  // namespace ops

/// The same values, stored in another layout.
GRADINE_API Var to_layout(const Var& x, const Layout& layout);
/// The same values, stored in another type.
GRADINE_API Var cast(const Var& x, DType dtype);
/// Axis `i` of the result is axis `order[i]` of `x`.
GRADINE_API Var permute(const Var& x, const Dims& order);
/// The same values in logical row-major order. One extent may be -1, and takes what is left.
GRADINE_API Var reshape(const Var& x, const Shape& shape);
/// Merges the axes from `axis` on: [N, C, H, W] becomes [N, C·H·W].
GRADINE_API Var flatten(const Var& x, int axis = 1);
/// Stretches `x` to this shape, by NumPy's rule.
GRADINE_API Var broadcast(const Var& x, const Shape& shape);

}  // namespace gradine
