// Operators that order the elements along an axis, of any type. NaN is greater than every number,
// −0 equals 0, and of equal elements the one at the lower index comes first, in either direction.
// Indices are i64, or i32 if the caller asks for that. Negative axes count from the end.
#pragma once

#include <gradine/output.h>
#include <gradine/var.h>

namespace gradine {

struct GRADINE_API ArgmaxOptions {
  /// None means all, and the index is then a position in logical row-major order.
  std::optional<std::int64_t> axis{};
  /// Keeps the reduced axes, with an extent of 1.
  bool keep_dims = false;
};

struct GRADINE_API SortOptions {
  std::int64_t axis = -1;
  bool descending = false;
};

struct GRADINE_API TopkOptions {
  /// From 0 to the extent of the axis.
  std::int64_t k = 1;
  std::int64_t axis = -1;
  /// False takes the k smallest.
  bool largest = true;
};

/// Elements in order, and where on the axis each came from.
struct Sorted {
  Var values;
  Var indices;
};

namespace ops {

struct Sorted {
  Tensor values;
  Tensor indices;
};

/// The index of the first greatest element, or of the first least. In both, the first NaN wins, as
/// in NumPy and PyTorch. An empty axis is an error.
GRADINE_API Tensor argmax(const Tensor& x, const Output& indices = {},
                          const ArgmaxOptions& options = {}, const Context& context = {});
GRADINE_API Tensor argmin(const Tensor& x, const Output& indices = {},
                          const ArgmaxOptions& options = {}, const Context& context = {});

/// A stable sort of each line along the axis.
GRADINE_API Sorted sort(const Tensor& x, const Output& values = {}, const Output& indices = {},
                        const SortOptions& options = {}, const Context& context = {});
/// Puts each element of `dvalues` back where its value came from.
GRADINE_API Tensor sort_backward(const Tensor& dvalues, const Tensor& indices,
                                 const Output& dx = {}, const SortOptions& options = {},
                                 const Context& context = {});
/// The indices of `sort` alone.
GRADINE_API Tensor argsort(const Tensor& x, const Output& indices = {},
                           const SortOptions& options = {}, const Context& context = {});

/// The first k elements of a sort, the largest or the smallest first.
GRADINE_API Sorted topk(const Tensor& x, const Output& values = {}, const Output& indices = {},
                        const TopkOptions& options = {}, const Context& context = {});
/// As `sort_backward`, among zeros. `dx` needs a shape.
GRADINE_API Tensor topk_backward(const Tensor& dvalues, const Tensor& indices, const Output& dx,
                                 const TopkOptions& options = {}, const Context& context = {});

}  // namespace ops

/// Each expression computes what the kernel of its name does. Gradients flow through `values`.
GRADINE_API Var argmax(const Var& x, const ArgmaxOptions& options = {});
GRADINE_API Var argmin(const Var& x, const ArgmaxOptions& options = {});
GRADINE_API Sorted sort(const Var& x, const SortOptions& options = {});
GRADINE_API Var argsort(const Var& x, const SortOptions& options = {});
GRADINE_API Sorted topk(const Var& x, const TopkOptions& options);

}  // namespace gradine
