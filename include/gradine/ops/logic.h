// Comparisons, logic, and the choice between two tensors by a mask. Inputs may have any type, and
// broadcast as in elementwise.h. All but `where` give booleans, and have no gradient.
#pragma once

#include <gradine/ops/elementwise.h>

namespace gradine {

namespace ops {

/// These compare the values as they are stored, with no rounding to a common type, except that an
/// i64 beside a float is rounded to f64. Beside a NaN, only `not_equal` is true.
GRADINE_API Tensor equal(const Tensor& a, const Tensor& b, const Output& y = {},
                         const Context& context = {});
GRADINE_API Tensor not_equal(const Tensor& a, const Tensor& b, const Output& y = {},
                             const Context& context = {});
GRADINE_API Tensor less(const Tensor& a, const Tensor& b, const Output& y = {},
                        const Context& context = {});
GRADINE_API Tensor less_equal(const Tensor& a, const Tensor& b, const Output& y = {},
                              const Context& context = {});
GRADINE_API Tensor greater(const Tensor& a, const Tensor& b, const Output& y = {},
                           const Context& context = {});
GRADINE_API Tensor greater_equal(const Tensor& a, const Tensor& b, const Output& y = {},
                                 const Context& context = {});

/// Any value but 0 is true, NaN included.
GRADINE_API Tensor logical_and(const Tensor& a, const Tensor& b, const Output& y = {},
                               const Context& context = {});
GRADINE_API Tensor logical_or(const Tensor& a, const Tensor& b, const Output& y = {},
                              const Context& context = {});
GRADINE_API Tensor logical_xor(const Tensor& a, const Tensor& b, const Output& y = {},
                               const Context& context = {});
GRADINE_API Tensor logical_not(const Tensor& x, const Output& y = {}, const Context& context = {});

/// Neither is ever true of an integer. `is_inf` is true of both infinities.
GRADINE_API Tensor is_nan(const Tensor& x, const Output& y = {}, const Context& context = {});
GRADINE_API Tensor is_inf(const Tensor& x, const Output& y = {}, const Context& context = {});

/// `a` where `condition`, a boolean, is true, and `b` elsewhere, in the type that `add` would give.
/// The value that is not chosen has no effect, even if it is NaN.
GRADINE_API Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b,
                         const Output& y = {}, const Context& context = {});
/// `da` and `db` need a shape, or `{}` to skip them.
GRADINE_API BinaryGradients where_backward(const Tensor& condition, const Tensor& dy,
                                           const Output& da, const Output& db,
                                           const Context& context = {});

}  // namespace ops

/// Each expression computes what the kernel of its name does.
GRADINE_API Var equal(const Var& a, const Var& b);
GRADINE_API Var not_equal(const Var& a, const Var& b);
GRADINE_API Var less(const Var& a, const Var& b);
GRADINE_API Var less_equal(const Var& a, const Var& b);
GRADINE_API Var greater(const Var& a, const Var& b);
GRADINE_API Var greater_equal(const Var& a, const Var& b);
GRADINE_API Var logical_and(const Var& a, const Var& b);
GRADINE_API Var logical_or(const Var& a, const Var& b);
GRADINE_API Var logical_xor(const Var& a, const Var& b);
GRADINE_API Var logical_not(const Var& x);
GRADINE_API Var is_nan(const Var& x);
GRADINE_API Var is_inf(const Var& x);
GRADINE_API Var where(const Var& condition, const Var& a, const Var& b);

/// The same with a number, which is first rounded to the type of `a` if that is floating.
GRADINE_API Var equal(const Var& a, double b);
GRADINE_API Var not_equal(const Var& a, double b);
GRADINE_API Var less(const Var& a, double b);
GRADINE_API Var less_equal(const Var& a, double b);
GRADINE_API Var greater(const Var& a, double b);
GRADINE_API Var greater_equal(const Var& a, double b);

/// The same with a number, which has the effect on the result's type that it has in `operator+`.
GRADINE_API Var where(const Var& condition, const Var& a, double b);
GRADINE_API Var where(const Var& condition, double a, const Var& b);

}  // namespace gradine
