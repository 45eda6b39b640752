// The kernel of the elementwise engine on a GPU.
#pragma once

#include "gpu/kernels/kernel.h"

namespace gradine::gpu {

/// The base of a function that `Map` applies. That adds its constants, and
/// `GRADINE_DEVICE Outputs operator()(const Inputs&) const`.
template <class T, std::size_t kIn, std::size_t kOut>
struct MapFunction {
  static constexpr std::size_t kInputs = kIn;
  static constexpr std::size_t kOperands = kIn + kOut;
  using Real = T;
  using Inputs = std::array<T, kIn>;
  using Outputs = std::array<T, kOut>;
};

/// A thread takes a float4 of the innermost loop. Operands that are left out are 0, or not stored.
template <class Function>
struct Map {
  static constexpr std::size_t kOperands = Function::kOperands;

  Function function;
  std::array<Reals<typename Function::Real>, kOperands> operands{};
  /// The innermost loop, and those around it.
  Index length = 1;
  Divisor float4s{};
  std::array<Index, kOperands> steps{};
  Nest<kOperands> rows{};

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
