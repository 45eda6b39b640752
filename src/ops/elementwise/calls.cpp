#include <gradine/ops/elementwise.h>

#include "runtime/call.h"

namespace gradine {
namespace {

template <class Gradients>
Gradients pair_of(const std::vector<Tensor>& results) {
  return {results[0], results[1]};
}

}  // namespace

Tensor ops::relu(const Tensor& x, const Output& y, const Context& context) {
  return call("relu", {x}, {y}, {}, context)[0];
}

Tensor ops::relu_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                          const Context& context) {
  return call("relu_backward", {x, dy}, {dx}, {}, context)[0];
}

Tensor ops::relu6(const Tensor& x, const Output& y, const Context& context) {
  return call("relu6", {x}, {y}, {}, context)[0];
}

Tensor ops::relu6_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                           const Context& context) {
  return call("relu6_backward", {x, dy}, {dx}, {}, context)[0];
}

Tensor ops::leaky_relu(const Tensor& x, const Output& y, const LeakyReluOptions& options,
                       const Context& context) {
  return call("leaky_relu", {x}, {y}, options, context)[0];
}

Tensor ops::leaky_relu_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                                const LeakyReluOptions& options, const Context& context) {
  return call("leaky_relu_backward", {x, dy}, {dx}, options, context)[0];
}

Tensor ops::prelu(const Tensor& x, const Tensor& slope, const Output& y, const Context& context) {
  return call("prelu", {x, slope}, {y}, {}, context)[0];
}

ops::PreluGradients ops::prelu_backward(const Tensor& x, const Tensor& slope, const Tensor& dy,
                                        const Output& dx, const Output& dslope,
                                        const Context& context) {
  return pair_of<ops::PreluGradients>(
      call("prelu_backward", {x, slope, dy}, {dx, dslope}, {}, context));
}

Tensor ops::sigmoid(const Tensor& x, const Output& y, const Context& context) {
  return call("sigmoid", {x}, {y}, {}, context)[0];
}

Tensor ops::sigmoid_backward(const Tensor& y, const Tensor& dy, const Output& dx,
                             const Context& context) {
  return call("sigmoid_backward", {y, dy}, {dx}, {}, context)[0];
}

Tensor ops::tanh(const Tensor& x, const Output& y, const Context& context) {
  return call("tanh", {x}, {y}, {}, context)[0];
}

Tensor ops::tanh_backward(const Tensor& y, const Tensor& dy, const Output& dx,
                          const Context& context) {
  return call("tanh_backward", {y, dy}, {dx}, {}, context)[0];
}

Tensor ops::silu(const Tensor& x, const Output& y, const Context& context) {
  return call("silu", {x}, {y}, {}, context)[0];
}

Tensor ops::silu_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                          const Context& context) {
  return call("silu_backward", {x, dy}, {dx}, {}, context)[0];
}

Tensor ops::gelu(const Tensor& x, const Output& y, const GeluOptions& options,
                 const Context& context) {
  return call("gelu", {x}, {y}, options, context)[0];
}

Tensor ops::gelu_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                          const GeluOptions& options, const Context& context) {
  return call("gelu_backward", {x, dy}, {dx}, options, context)[0];
}

Tensor ops::hard_sigmoid(const Tensor& x, const Output& y, const Context& context) {
  return call("hard_sigmoid", {x}, {y}, {}, context)[0];
}

Tensor ops::hard_sigmoid_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                                  const Context& context) {
  return call("hard_sigmoid_backward", {x, dy}, {dx}, {}, context)[0];
}

Tensor ops::hard_swish(const Tensor& x, const Output& y, const Context& context) {
  return call("hard_swish", {x}, {y}, {}, context)[0];
}

Tensor ops::hard_swish_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                                const Context& context) {
  return call("hard_swish_backward", {x, dy}, {dx}, {}, context)[0];
}

Tensor ops::clip(const Tensor& x, const Output& y, const ClipOptions& options,
                 const Context& context) {
  return call("clip", {x}, {y}, options, context)[0];
}

Tensor ops::clip_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                          const ClipOptions& options, const Context& context) {
  return call("clip_backward", {x, dy}, {dx}, options, context)[0];
}

Tensor ops::neg(const Tensor& x, const Output& y, const Context& context) {
  return call("neg", {x}, {y}, {}, context)[0];
}

Tensor ops::abs(const Tensor& x, const Output& y, const Context& context) {
  return call("abs", {x}, {y}, {}, context)[0];
}

Tensor ops::abs_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                         const Context& context) {
  return call("abs_backward", {x, dy}, {dx}, {}, context)[0];
}

Tensor ops::exp(const Tensor& x, const Output& y, const Context& context) {
  return call("exp", {x}, {y}, {}, context)[0];
}

Tensor ops::log(const Tensor& x, const Output& y, const Context& context) {
  return call("log", {x}, {y}, {}, context)[0];
}

Tensor ops::sqrt(const Tensor& x, const Output& y, const Context& context) {
  return call("sqrt", {x}, {y}, {}, context)[0];
}

Tensor ops::sqrt_backward(const Tensor& y, const Tensor& dy, const Output& dx,
                          const Context& context) {
  return call("sqrt_backward", {y, dy}, {dx}, {}, context)[0];
}

Tensor ops::erf(const Tensor& x, const Output& y, const Context& context) {
  return call("erf", {x}, {y}, {}, context)[0];
}

Tensor ops::erf_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                         const Context& context) {
  return call("erf_backward", {x, dy}, {dx}, {}, context)[0];
}

Tensor ops::add(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call("add", {a, b}, {y}, {}, context)[0];
}

Tensor ops::sub(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call("sub", {a, b}, {y}, {}, context)[0];
}

Tensor ops::mul(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call("mul", {a, b}, {y}, {}, context)[0];
}

ops::BinaryGradients ops::mul_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                       const Output& da, const Output& db, const Context& context) {
  return pair_of<ops::BinaryGradients>(call("mul_backward", {a, b, dy}, {da, db}, {}, context));
}

Tensor ops::div(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call("div", {a, b}, {y}, {}, context)[0];
}

ops::BinaryGradients ops::div_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                       const Output& da, const Output& db, const Context& context) {
  return pair_of<ops::BinaryGradients>(call("div_backward", {a, b, dy}, {da, db}, {}, context));
}

Tensor ops::maximum(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call("maximum", {a, b}, {y}, {}, context)[0];
}

ops::BinaryGradients ops::maximum_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                           const Output& da, const Output& db,
                                           const Context& context) {
  return pair_of<ops::BinaryGradients>(call("maximum_backward", {a, b, dy}, {da, db}, {}, context));
}

Tensor ops::minimum(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call("minimum", {a, b}, {y}, {}, context)[0];
}

ops::BinaryGradients ops::minimum_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                           const Output& da, const Output& db,
                                           const Context& context) {
  return pair_of<ops::BinaryGradients>(call("minimum_backward", {a, b, dy}, {da, db}, {}, context));
}

Tensor ops::pow(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call("pow", {a, b}, {y}, {}, context)[0];
}

ops::BinaryGradients ops::pow_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                       const Output& da, const Output& db, const Context& context) {
  return pair_of<ops::BinaryGradients>(call("pow_backward", {a, b, dy}, {da, db}, {}, context));
}

}  // namespace gradine
