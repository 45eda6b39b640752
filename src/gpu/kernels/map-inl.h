// The body of `Map`, for the .cu files that define its functions.
#pragma once

#include "gpu/kernels/batched-inl.h"
#include "gpu/kernels/map.h"

namespace gradine::gpu {

/// A thread's float4 of each operand of a map.
template <class Function>
class MapValues {
  using T = Function::Real;
  static constexpr std::size_t kInputs = Function::kInputs;
  static constexpr std::size_t kOutputs = Function::kOperands - kInputs;

 public:
  GRADINE_DEVICE explicit MapValues(const Map<Function>& map) : map_(map) {}

  GRADINE_DEVICE void load_dense(std::uint32_t number) {
    with_dense_type([&]<class Stored>(const Stored*) {
      std::array<Packed<Stored>, kInputs> packed{};
#pragma unroll
      for (std::size_t i = 0; i < kInputs; ++i) {
        const auto* const data = static_cast<const Packed<Stored>*>(map_.operands[i].data);
        if (map_.steps[i] != 0) packed[i] = data[number];
      }
#pragma unroll
      for (std::size_t i = 0; i < kInputs; ++i) {
        inputs_[i] = float4_of([&](int c) -> T { return widen(packed[i].values[c]); });
      }
    });
#pragma unroll
    for (std::size_t i = 0; i < kInputs; ++i) {
      if (map_.steps[i] != 0 || !map_.operands[i]) continue;
      const T scalar = load(map_.operands[i], 0);
      inputs_[i] = {scalar, scalar, scalar, scalar};
    }
  }

  GRADINE_DEVICE void store_dense(std::uint32_t number) const {
    with_dense_type([&]<class Stored>(const Stored*) {
#pragma unroll
      for (std::size_t i = 0; i < kOutputs; ++i) {
        auto* const data = static_cast<Packed<Stored>*>(map_.operands[kInputs + i].data);
        if (data == nullptr) continue;
        const Packed<Stored> packed{
            float4_of([&](int c) { return narrow<Stored>(outputs_[i][c]); })};
        packed.store_whole(reinterpret_cast<Stored*>(data + number));
      }
    });
  }

  GRADINE_DEVICE void load_strided(Index row, Index first) {
    const auto offsets = map_.rows.offsets(row);
#pragma unroll
    for (std::size_t i = 0; i < kInputs; ++i) {
      if (!map_.operands[i]) continue;
      inputs_[i] = load_float4(map_.operands[i], offsets[i] + first * map_.steps[i],
                               float4_count(first, map_.length), map_.steps[i]);
    }
  }

  GRADINE_DEVICE void store_strided(Index row, Index first) const {
    const auto offsets = map_.rows.offsets(row);
#pragma unroll
    for (std::size_t i = kInputs; i < kInputs + kOutputs; ++i) {
      if (!map_.operands[i]) continue;
      store_float4(map_.operands[i], offsets[i] + first * map_.steps[i],
                   float4_count(first, map_.length), outputs_[i - kInputs], map_.steps[i]);
    }
  }

  GRADINE_DEVICE void compute() {
    if constexpr (requires { map_.function(inputs_); }) {
      outputs_[0] = map_.function(inputs_);
    } else {
#pragma unroll
      for (int c = 0; c < kFloat4Size; ++c) {
        typename Function::Inputs arguments;
        for (std::size_t i = 0; i < kInputs; ++i) arguments[i] = inputs_[i][c];
        const typename Function::Outputs results = map_.function(arguments);
        for (std::size_t i = 0; i < kOutputs; ++i) outputs_[i][c] = results[i];
      }
    }
  }

 private:
  template <class Visit>
  GRADINE_DEVICE void with_dense_type(const Visit& visit) const {
    with_elements(Reals<T>{nullptr, map_.dense_type}, visit);
  }

  const Map<Function>& map_;
  typename Function::Float4s inputs_{};
  std::array<Float4<T>, kOutputs> outputs_;
};

template <class Function>
GRADINE_DEVICE void Map<Function>::operator()(const Thread& thread) const {
  MapValues<Function> values(*this);
  const auto number = static_cast<std::uint32_t>(thread.global());
  Index row = thread.global();
  Index first = 0;
  if (is_dense) {
    if (number >= static_cast<std::uint32_t>(float4s.value())) return;
    values.load_dense(number);
  } else {
    first = float4s.peel(row) * kFloat4Size;
    if (row >= rows.count) return;
    values.load_strided(row, first);
  }
  values.compute();
  is_dense ? values.store_dense(number) : values.store_strided(row, first);
}

/// The kernel of each function, for `float` and for `double`.
template <template <class> class... Functions>
KernelTable map_kernels() {
  return kernels_and_batches<Map<Functions<float>>..., Map<Functions<double>>...>();
}

}  // namespace gradine::gpu
