// Matrix products.
#pragma once

#include <gradine/output.h>
#include <gradine/var.h>

namespace gradine {

namespace ops {

/// [..., M, K] times [..., K, N], as NumPy's: leading axes broadcast, and an operand with one axis
/// is a vector.
GRADINE_API Tensor matmul(const Tensor& a, const Tensor& b, const Output& y = {},
                          const Context& context = {});

/// Those that were not asked for are `Tensor()`.
struct MatmulGradients {
  Tensor da;
  Tensor db;
};
/// Each gradient is summed to its operand's shape, and is skipped if it is `{}`.
GRADINE_API MatmulGradients matmul_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                            const Output& da, const Output& db,
                                            const Context& context = {});

/// x·wᵀ + bias, for x [..., I], w [O, I] and a bias [O] or `{}`.
GRADINE_API Tensor linear(const Tensor& x, const Tensor& w, const Tensor& bias,
                          const Output& y = {}, const Context& context = {});

/// Those that were not asked for are `Tensor()`.
struct LinearGradients {
  Tensor dx;
  Tensor dw;
  Tensor dbias;
};
/// Each gradient is skipped if it is `{}`. From 16-bit data, the library makes f32 `dw` and
/// `dbias`.
GRADINE_API LinearGradients linear_backward(const Tensor& x, const Tensor& w, const Tensor& dy,
                                            const Output& dx, const Output& dw,
                                            const Output& dbias = {}, const Context& context = {});

}  // namespace ops

/// As the kernels of these names.
GRADINE_API Var matmul(const Var& a, const Var& b);
GRADINE_API Var linear(const Var& x, const Var& w, const Var& bias = {});

}  // namespace gradine
