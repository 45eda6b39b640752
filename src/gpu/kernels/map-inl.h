// The body of `Map`, for the .cu files that define its functions.
#pragma once

#include "gpu/kernels/kernel-inl.h"
#include "gpu/kernels/map.h"

namespace gradine::gpu {

template <class Function>
GRADINE_DEVICE void Map<Function>::operator()(const Thread& thread) const {
  constexpr std::size_t kInputs = Function::kInputs;
  Index row = thread.global();
  const Index first = float4s.peel(row) * kFloat4Size;
  if (row >= rows.count) return;
  const int count = float4_count(first, length);
  const auto offsets = rows.offsets(row);

  std::array<Float4<typename Function::Real>, kOperands> values{};
#pragma unroll
  for (std::size_t i = 0; i < kInputs; ++i) {
    if (!operands[i]) continue;
    values[i] = load_float4(operands[i], offsets[i] + first * steps[i], count, steps[i]);
  }
#pragma unroll
  for (int element = 0; element < kFloat4Size; ++element) {
    typename Function::Inputs inputs;
    for (std::size_t i = 0; i < kInputs; ++i) inputs[i] = values[i][element];
    const typename Function::Outputs outputs = function(inputs);
    for (std::size_t i = kInputs; i < kOperands; ++i) values[i][element] = outputs[i - kInputs];
  }
#pragma unroll
  for (std::size_t i = kInputs; i < kOperands; ++i) {
    if (!operands[i]) continue;
    store_float4(operands[i], offsets[i] + first * steps[i], count, values[i], steps[i]);
  }
}

/// The kernel of each function, for `float` and for `double`.
template <template <class> class... Functions>
KernelTable map_kernels() {
  return kernels<Map<Functions<float>>..., Map<Functions<double>>...>();
}

}  // namespace gradine::gpu
