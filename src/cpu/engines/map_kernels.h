// The contract between the elementwise engine and its microkernels.
#pragma once

#include <gradine/dtype.h>

#include <cstddef>

#include "core/index.h"

namespace gradine {

/// Inputs and outputs together.
inline constexpr std::size_t kMaxMapOperands = 12;

/// Constants of the function, such as a slope.
using MapConstants = std::array<double, 6>;

/// `size` contiguous elements of each operand. An output may be the same memory as an input.
template <class T>
struct MapSpan {
  const T* const* inputs;
  T* const* outputs;
  Index size;
  const MapConstants& constants;
};

template <class T>
using MapKernel = void(const MapSpan<T>& span);

/// Contiguous elements of f32, bf16 or f16.
struct TypedElements {
  std::byte* data;
  DType dtype;
};

/// As a `MapSpan<float>` with one output, but each operand has a type of its own.
struct ConvertingSpan {
  const TypedElements* inputs;
  TypedElements output;
  Index size;
};

/// A microkernel that converts its operands in registers. Only the most used functions have one.
using ConvertingKernel = void(const ConvertingSpan& span);

}  // namespace gradine
