// The kernel of the elementwise engine on a GPU.
#pragma once

#include "gpu/kernels/kernel.h"

namespace gradine::gpu {

/// The base of a function that `Map` applies. That adds its constants, and
/// `GRADINE_DEVICE Outputs operator()(const Inputs&) const`. One that branches on its constants
/// takes `Float4s` instead, and gives those of its only output, so that it branches once for four.
template <class T, std::size_t kIn, std::size_t kOut>
struct MapFunction {
  static constexpr std::size_t kInputs = kIn;
  static constexpr std::size_t kOperands = kIn + kOut;
  static constexpr bool kBatches = false;
  using Real = T;
  using Inputs = std::array<T, kIn>;
  using Outputs = std::array<T, kOut>;
  using Float4s = std::array<Float4<T>, kIn>;
};

/// A thread takes a float4 of the innermost loop. Operands that are left out are 0, or not stored.
template <class Function>
struct Map {
  static constexpr std::size_t kOperands = Function::kOperands;
  static constexpr bool kBatches = Function::kBatches;

  Function function;
  std::array<Reals<typename Function::Real>, kOperands> operands{};
  /// The innermost loop, and those around it.
  Index length = 1;
  Divisor float4s{};
  std::array<Index, kOperands> steps{};
  Nest<kOperands> rows{};
  /// The usual case, in which a thread needs one 32-bit index and one branch on the type. There is
  /// one row, of whole float4s. Each operand is a scalar input, or is aligned, contiguous and of
  /// this type.
  bool is_dense = false;
  DType dense_type = DType::f32;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
