#include "ops/dropout/gpu/kernels.h"

#include "gpu/kernels/kernel-inl.h"
#include "ops/dropout/generator.h"

namespace gradine::gpu {
namespace {

GRADINE_DEVICE std::uint32_t mixed(std::uint32_t bits) {
  constexpr auto kFactors = kMixFactors;
  bits = (bits ^ (bits >> 16)) * kFactors[0];
  bits = (bits ^ (bits >> 13)) * kFactors[1];
  return bits ^ (bits >> 16);
}

}  // namespace

template <class T>
GRADINE_DEVICE void Drop<T>::operator()(const Thread& thread) const {
  const Index first = thread.global() * kFloat4Size;
  const int count = float4_count(first, positions.count);
  if (count == 0) return;
  Float4<T> vector = load_float4(x, first, count);

  // Most float4s lie in one row and one segment, and so need one division and one key.
  Index row = first;
  const Index left_in_row = positions.extents[0].value() - positions.extents[0].peel(row);
  Index position = positions.offsets(first)[0];
  std::uint64_t key = dropout_key(state[0], state[1], stream, position);
#pragma unroll
  for (int i = 0; i < kFloat4Size; ++i) {
    if (i > 0) {
      const Index last = position;
      position = i < left_in_row ? last + positions.strides[0][0] : positions.offsets(first + i)[0];
      if ((position ^ last) >= kDropoutSegment)
        key = dropout_key(state[0], state[1], stream, position);
    }
    const std::uint32_t bits = mixed(mixed(static_cast<std::uint32_t>(position + key)) ^
                                     static_cast<std::uint32_t>(key >> 32));
    vector[i] *= bits >> (32 - kDrawBits) >= threshold ? scale : 0;
  }
  store_float4(y, first, count, vector);
}

GRADINE_DEVICE void AdvanceDropoutState::operator()(const Thread& thread) const {
  if (thread.global() < 2) next[thread.index()] = state[thread.index()] + thread.index();
}

KernelTable dropout_kernels() { return real_kernels<Drop>() + kernels<AdvanceDropoutState>(); }

}  // namespace gradine::gpu
