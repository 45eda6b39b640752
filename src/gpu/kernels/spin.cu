#include "gpu/kernels/spin.h"

#include "gpu/kernels/kernel-inl.h"

namespace gradine::gpu {

GRADINE_DEVICE void Spin::operator()(const Thread& thread) const {
  std::array<float, kChains> sums{};
  for (int i = 0; i < kChains; ++i) sums[i] = static_cast<float>(thread.index() + i);
#pragma unroll 32
  for (int round = 0; round < kRounds; ++round) {
    for (float& sum : sums) sum = std::fma(sum, 0.5F, 1.0F);
  }
  float total = 0;
  for (const float sum : sums) total += sum;
  if (total < 0) *sink = total;
}

KernelTable spin_kernels() { return kernels<Spin>(); }

}  // namespace gradine::gpu
