// Operators that treat each element alone. Inputs broadcast by NumPy's rule, and an output may be
// the very tensor that an input is.
#pragma once

#include <gradine/output.h>
#include <gradine/var.h>

namespace gradine {

namespace ops {

GRADINE_API Tensor add(const Tensor& a, const Tensor& b, const Output& y = {},
                       const Context& context = {});

/// max(x, 0). NaN stays NaN.
GRADINE_API Tensor relu(const Tensor& x, const Output& y = {}, const Context& context = {});
/// `x` may be the forward pass's input or its output.
GRADINE_API Tensor relu_backward(const Tensor& x, const Tensor& dy, const Output& dx = {},
                                 const Context& context = {});

}  // namespace ops

GRADINE_API Var operator+(const Var& a, const Var& b);
GRADINE_API Var relu(const Var& x);

}  // namespace gradine
