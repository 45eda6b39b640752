// Operators that treat each element alone. NaN stays NaN in every forward pass.
//
// The inputs `a` and `b` broadcast by NumPy's rule, and the result has their common shape. Its type
// is the wider of theirs, or f32 for f16 with bf16, but an input without axes never widens one that
// has some. A backward call takes the forward pass's input `x` or its output `y`, as its parameter
// is named, and a `dy` of the result's shape. Where a call has one output, that may be the very
// tensor that an input is.
//
// `clip`, `neg`, `abs`, the roundings and the operators of `a` and `b` also take integers. Beside a
// floating input, an integer or a boolean takes that type. Among integers the result is an integer,
// but for `div`, which gives f32. It is exact, and wraps around on overflow. Booleans alone have
// only `add` and `maximum` (or), `mul` and `minimum` (and), and `div`.
#pragma once

#include <gradine/output.h>
#include <gradine/var.h>

#include <limits>

namespace gradine {

struct GRADINE_API LeakyReluOptions {
  double slope = 0.01;
};

enum class GeluForm : std::uint8_t {
  /// Φ(x) = (1 + erf(x / √2)) / 2
  erf,
  /// Φ(x) ≈ (1 + tanh(√(2/π)·(x + 0.044715·x³))) / 2
  tanh
};

struct GRADINE_API GeluOptions {
  GeluForm form = GeluForm::erf;
};

/// Neither bound may be NaN.
struct GRADINE_API ClipOptions {
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
};

namespace ops {

/// Each has its input's shape. One that was skipped, by passing `{}` for it, is `Tensor()`.
struct BinaryGradients {
  Tensor da;
  Tensor db;
};

struct PreluGradients {
  Tensor dx;
  Tensor dslope;
};

/// max(x, 0). Its gradient at 0 is 0.
GRADINE_API Tensor relu(const Tensor& x, const Output& y = {}, const Context& context = {});
/// `x` may be the forward pass's input or its output.
GRADINE_API Tensor relu_backward(const Tensor& x, const Tensor& dy, const Output& dx = {},
                                 const Context& context = {});

/// min(max(x, 0), 6). Its gradient at 0 and at 6 is 0.
GRADINE_API Tensor relu6(const Tensor& x, const Output& y = {}, const Context& context = {});
GRADINE_API Tensor relu6_backward(const Tensor& x, const Tensor& dy, const Output& dx = {},
                                  const Context& context = {});

/// x above 0, and slope·x elsewhere. Its gradient at 0 is the slope.
GRADINE_API Tensor leaky_relu(const Tensor& x, const Output& y = {},
                              const LeakyReluOptions& options = {}, const Context& context = {});
GRADINE_API Tensor leaky_relu_backward(const Tensor& x, const Tensor& dy, const Output& dx = {},
                                       const LeakyReluOptions& options = {},
                                       const Context& context = {});

/// `leaky_relu` with a learned slope: one value, or a vector with one for each channel on axis 1.
GRADINE_API Tensor prelu(const Tensor& x, const Tensor& slope, const Output& y = {},
                         const Context& context = {});
GRADINE_API PreluGradients prelu_backward(const Tensor& x, const Tensor& slope, const Tensor& dy,
                                          const Output& dx = make(), const Output& dslope = make(),
                                          const Context& context = {});

/// 1 / (1 + e⁻ˣ)
GRADINE_API Tensor sigmoid(const Tensor& x, const Output& y = {}, const Context& context = {});
GRADINE_API Tensor sigmoid_backward(const Tensor& y, const Tensor& dy, const Output& dx = {},
                                    const Context& context = {});

/// The hyperbolic tangent.
GRADINE_API Tensor tanh(const Tensor& x, const Output& y = {}, const Context& context = {});
GRADINE_API Tensor tanh_backward(const Tensor& y, const Tensor& dy, const Output& dx = {},
                                 const Context& context = {});

/// x·sigmoid(x), also known as swish.
GRADINE_API Tensor silu(const Tensor& x, const Output& y = {}, const Context& context = {});
GRADINE_API Tensor silu_backward(const Tensor& x, const Tensor& dy, const Output& dx = {},
                                 const Context& context = {});

/// x·Φ(x), where Φ is the standard normal distribution function.
GRADINE_API Tensor gelu(const Tensor& x, const Output& y = {}, const GeluOptions& options = {},
                        const Context& context = {});
GRADINE_API Tensor gelu_backward(const Tensor& x, const Tensor& dy, const Output& dx = {},
                                 const GeluOptions& options = {}, const Context& context = {});

/// relu6(x + 3) / 6. Its gradient at ±3 is 0.
GRADINE_API Tensor hard_sigmoid(const Tensor& x, const Output& y = {}, const Context& context = {});
GRADINE_API Tensor hard_sigmoid_backward(const Tensor& x, const Tensor& dy, const Output& dx = {},
                                         const Context& context = {});

/// x·hard_sigmoid(x). Its gradient is 0 at −3 and 1 at 3.
GRADINE_API Tensor hard_swish(const Tensor& x, const Output& y = {}, const Context& context = {});
GRADINE_API Tensor hard_swish_backward(const Tensor& x, const Tensor& dy, const Output& dx = {},
                                       const Context& context = {});

/// min(max(x, options.min), options.max). Its gradient at either bound is 1. For integers, a finite
/// bound must be whole.
GRADINE_API Tensor clip(const Tensor& x, const Output& y = {}, const ClipOptions& options = {},
                        const Context& context = {});
GRADINE_API Tensor clip_backward(const Tensor& x, const Tensor& dy, const Output& dx = {},
                                 const ClipOptions& options = {}, const Context& context = {});

/// −x. It is its own backward pass.
GRADINE_API Tensor neg(const Tensor& x, const Output& y = {}, const Context& context = {});

/// |x|. Its gradient at 0 is 0.
GRADINE_API Tensor abs(const Tensor& x, const Output& y = {}, const Context& context = {});
GRADINE_API Tensor abs_backward(const Tensor& x, const Tensor& dy, const Output& dx = {},
                                const Context& context = {});

/// eˣ. Its backward pass is `mul(dy, y)`.
GRADINE_API Tensor exp(const Tensor& x, const Output& y = {}, const Context& context = {});

/// The natural logarithm. Its backward pass is `div(dy, x)`.
GRADINE_API Tensor log(const Tensor& x, const Output& y = {}, const Context& context = {});

/// The square root.
GRADINE_API Tensor sqrt(const Tensor& x, const Output& y = {}, const Context& context = {});
GRADINE_API Tensor sqrt_backward(const Tensor& y, const Tensor& dy, const Output& dx = {},
                                 const Context& context = {});

/// The error function.
GRADINE_API Tensor erf(const Tensor& x, const Output& y = {}, const Context& context = {});
GRADINE_API Tensor erf_backward(const Tensor& x, const Tensor& dy, const Output& dx = {},
                                const Context& context = {});

/// The sine, in radians. Its backward pass is `mul(dy, cos(x))`.
GRADINE_API Tensor sin(const Tensor& x, const Output& y = {}, const Context& context = {});

/// The cosine, in radians. Its backward pass is `neg(mul(dy, sin(x)))`.
GRADINE_API Tensor cos(const Tensor& x, const Output& y = {}, const Context& context = {});

/// These round to a whole number: down, up, to the nearest (a half to the even one), and towards 0.
/// Their gradient is 0.
GRADINE_API Tensor floor(const Tensor& x, const Output& y = {}, const Context& context = {});
GRADINE_API Tensor ceil(const Tensor& x, const Output& y = {}, const Context& context = {});
GRADINE_API Tensor round(const Tensor& x, const Output& y = {}, const Context& context = {});
GRADINE_API Tensor trunc(const Tensor& x, const Output& y = {}, const Context& context = {});

/// a + b. The gradient of each input is `sum_to` of dy.
GRADINE_API Tensor add(const Tensor& a, const Tensor& b, const Output& y = {},
                       const Context& context = {});

/// a − b. The gradient of a is `sum_to` of dy, and that of b is `neg` of that sum.
GRADINE_API Tensor sub(const Tensor& a, const Tensor& b, const Output& y = {},
                       const Context& context = {});

/// a·b
GRADINE_API Tensor mul(const Tensor& a, const Tensor& b, const Output& y = {},
                       const Context& context = {});
GRADINE_API BinaryGradients mul_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                         const Output& da = make(), const Output& db = make(),
                                         const Context& context = {});

/// a / b
GRADINE_API Tensor div(const Tensor& a, const Tensor& b, const Output& y = {},
                       const Context& context = {});
GRADINE_API BinaryGradients div_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                         const Output& da = make(), const Output& db = make(),
                                         const Context& context = {});

/// Python's `a // b`: the exact quotient, rounded down. An integer divided by 0 gives 0, as in
/// NumPy. Its gradient is 0.
GRADINE_API Tensor floor_divide(const Tensor& a, const Tensor& b, const Output& y = {},
                                const Context& context = {});

/// Python's `a % b`, which has the sign of b. For integers it is 0 where b is.
GRADINE_API Tensor remainder(const Tensor& a, const Tensor& b, const Output& y = {},
                             const Context& context = {});
GRADINE_API BinaryGradients remainder_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                               const Output& da = make(), const Output& db = make(),
                                               const Context& context = {});

/// C's remainder, which has the sign of a. For integers it is 0 where b is.
GRADINE_API Tensor fmod(const Tensor& a, const Tensor& b, const Output& y = {},
                        const Context& context = {});
GRADINE_API BinaryGradients fmod_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                          const Output& da = make(), const Output& db = make(),
                                          const Context& context = {});

/// The greater, or NaN if either is. Equal inputs get half of the gradient each.
GRADINE_API Tensor maximum(const Tensor& a, const Tensor& b, const Output& y = {},
                           const Context& context = {});
GRADINE_API BinaryGradients maximum_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                             const Output& da = make(), const Output& db = make(),
                                             const Context& context = {});

/// The lesser, or NaN if either is. Equal inputs get half of the gradient each.
GRADINE_API Tensor minimum(const Tensor& a, const Tensor& b, const Output& y = {},
                           const Context& context = {});
GRADINE_API BinaryGradients minimum_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                             const Output& da = make(), const Output& db = make(),
                                             const Context& context = {});

/// a to the power b, as `std::pow`. The gradient of a is 0 where b = 0, and that of b is 0 where
/// a = 0 and b ≥ 0. An integer to a negative power is 0, unless it is 1 or −1.
GRADINE_API Tensor pow(const Tensor& a, const Tensor& b, const Output& y = {},
                       const Context& context = {});
GRADINE_API BinaryGradients pow_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                         const Output& da = make(), const Output& db = make(),
                                         const Context& context = {});

}  // namespace ops

/// Each expression computes what the kernel of its name does.
GRADINE_API Var relu(const Var& x);
GRADINE_API Var relu6(const Var& x);
GRADINE_API Var prelu(const Var& x, const Var& slope);
GRADINE_API Var leaky_relu(const Var& x, const LeakyReluOptions& options = {});
GRADINE_API Var sigmoid(const Var& x);
GRADINE_API Var tanh(const Var& x);
GRADINE_API Var silu(const Var& x);
GRADINE_API Var gelu(const Var& x, const GeluOptions& options = {});
GRADINE_API Var hard_sigmoid(const Var& x);
GRADINE_API Var hard_swish(const Var& x);
GRADINE_API Var clip(const Var& x, const ClipOptions& options = {});
GRADINE_API Var abs(const Var& x);
GRADINE_API Var exp(const Var& x);
GRADINE_API Var log(const Var& x);
GRADINE_API Var sqrt(const Var& x);
GRADINE_API Var erf(const Var& x);
GRADINE_API Var sin(const Var& x);
GRADINE_API Var cos(const Var& x);
GRADINE_API Var floor(const Var& x);
GRADINE_API Var ceil(const Var& x);
GRADINE_API Var round(const Var& x);
GRADINE_API Var trunc(const Var& x);
GRADINE_API Var floor_divide(const Var& a, const Var& b);
GRADINE_API Var remainder(const Var& a, const Var& b);
GRADINE_API Var fmod(const Var& a, const Var& b);
GRADINE_API Var pow(const Var& a, const Var& b);
GRADINE_API Var maximum(const Var& a, const Var& b);
GRADINE_API Var minimum(const Var& a, const Var& b);

/// `neg`, `add`, `sub`, `mul` and `div`.
GRADINE_API Var operator-(const Var& x);
GRADINE_API Var operator+(const Var& a, const Var& b);
GRADINE_API Var operator-(const Var& a, const Var& b);
GRADINE_API Var operator*(const Var& a, const Var& b);
GRADINE_API Var operator/(const Var& a, const Var& b);

/// The same with a number, which is rounded only to the type of the arithmetic. It never changes a
/// floating type. A whole number leaves an integer type as it is, and any other makes it f32.
GRADINE_API Var operator+(const Var& a, double b);
GRADINE_API Var operator+(double a, const Var& b);
GRADINE_API Var operator-(const Var& a, double b);
GRADINE_API Var operator-(double a, const Var& b);
GRADINE_API Var operator*(const Var& a, double b);
GRADINE_API Var operator*(double a, const Var& b);
GRADINE_API Var operator/(const Var& a, double b);
GRADINE_API Var operator/(double a, const Var& b);
GRADINE_API Var pow(const Var& a, double b);
GRADINE_API Var pow(double a, const Var& b);
GRADINE_API Var floor_divide(const Var& a, double b);
GRADINE_API Var remainder(const Var& a, double b);

}  // namespace gradine
