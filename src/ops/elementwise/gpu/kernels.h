// The elementwise functions on a GPU. All threads take the same branch to a formula, so one kernel
// serves each number of inputs.
#pragma once

#include "gpu/kernels/map.h"

namespace gradine::gpu {

// plan.cpp spells these, in the same order, as `formula_of` does.
enum class Unary : std::uint8_t {
  relu,
  relu6,
  leaky_relu,
  sigmoid,
  tanh,
  silu,
  gelu,
  tanh_gelu,
  hard_sigmoid,
  hard_swish,
  clip,
  neg,
  abs,
  exp,
  log,
  sqrt,
  erf
};

enum class Binary : std::uint8_t {
  add,
  sub,
  mul,
  div,
  maximum,
  minimum,
  pow,
  prelu,
  relu_backward,
  relu6_backward,
  leaky_relu_backward,
  sigmoid_backward,
  tanh_backward,
  silu_backward,
  gelu_backward,
  tanh_gelu_backward,
  hard_sigmoid_backward,
  hard_swish_backward,
  clip_backward,
  abs_backward,
  sqrt_backward,
  erf_backward
};

enum class Ternary : std::uint8_t {
  prelu_backward,
  mul_backward,
  div_backward,
  maximum_backward,
  minimum_backward,
  pow_backward
};

/// The constants are a slope, or the bounds of a clip.
template <class T>
struct UnaryFormula : MapFunction<T, 1, 1> {
  Unary formula{};
  std::array<T, 2> constants{};

  GRADINE_DEVICE std::array<T, 1> operator()(const std::array<T, 1>& inputs) const;
};

template <class T>
struct BinaryFormula : MapFunction<T, 2, 1> {
  Binary formula{};
  std::array<T, 2> constants{};

  GRADINE_DEVICE std::array<T, 1> operator()(const std::array<T, 2>& inputs) const;
};

/// From a, b and dy, the gradient of a or of b.
template <class T>
struct TernaryFormula : MapFunction<T, 3, 1> {
  Ternary formula{};
  bool of_second = false;

  GRADINE_DEVICE std::array<T, 1> operator()(const std::array<T, 3>& inputs) const;
};

}  // namespace gradine::gpu
