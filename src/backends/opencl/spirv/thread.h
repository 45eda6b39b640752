// All that a kernel's body may know of OpenCL. src/backends/cuda/thread.h has the contracts.
//
// Sub-groups differ in size from one device to the next, so none is used. Lanes meet in local
// memory, at a barrier of their work-group. That is a block for a kernel with `Shared`, and one
// warp for any other, so all of its work-items come to each meeting.
#pragma once

#include <bit>
#include <cstring>

#include "backends/block.h"
#include "backends/kernel_table.h"
#include "core/index.h"

namespace gradine::gpu {

/// What the lanes of a work-group show each other: up to this many words each.
inline constexpr int kOfferWords = 8;

class Thread {
 public:
  __device__ Thread(Index first_block, int group_size, int* offers)
      : first_block_(first_block), group_size_(group_size), offers_(offers) {}

  __device__ Index block() const {
    return first_block_ + static_cast<Index>(group_start() / kThreads);
  }
  __device__ int index() const {
    return static_cast<int>(group_start() % kThreads + get_local_id(0));
  }
  __device__ int lane() const { return static_cast<int>(get_local_id(0) % kLanes); }
  __device__ int warp() const { return index() / kLanes; }
  __device__ Index global() const { return block() * kThreads + index(); }
  __device__ Index global_warp() const { return block() * kWarps + warp(); }

  __device__ Thread without_blocks(Index blocks) const {
    return {first_block_ - blocks, group_size_, offers_};
  }

  __device__ void barrier() const { ::barrier(kLocalFence); }
  __device__ void warp_barrier() const { barrier(); }

  template <class T>
  __device__ T shuffle(T value, int source) const {
    constexpr int kWords = sizeof(T) / sizeof(int);
    static_assert(sizeof(T) % sizeof(int) == 0 && kWords <= kOfferWords);
    int words[kWords];
    memcpy(words, &value, sizeof(T));
    for (int i = 0; i < kWords; ++i) offer(lane(), i) = words[i];
    barrier();
    for (int i = 0; i < kWords; ++i) words[i] = offer(source & (kLanes - 1), i);
    barrier();
    memcpy(&value, words, sizeof(T));
    return value;
  }

  __device__ std::uint32_t ballot(bool condition) const { return lanes_that_offer(1, condition); }
  __device__ std::uint32_t match(int key) const { return lanes_that_offer(key, key); }

  __device__ std::int32_t atomic_add(std::int32_t* at, std::int32_t term) const {
    return __spirv_AtomicIAdd(in_global(at), kDevice, kRelaxed, term);
  }
  __device__ Index atomic_add(Index* at, Index term) const {
    return __spirv_AtomicIAdd(in_global(at), kDevice, kRelaxed, term);
  }
  __device__ Index atomic_max(Index* at, Index value) const {
    return __spirv_AtomicSMax(in_global(at), kDevice, kRelaxed, value);
  }
  __device__ bool atomic_replace(std::int32_t* at, std::int32_t expected,
                                 std::int32_t value) const {
    return __spirv_AtomicCompareExchange(in_global(at), kDevice, kRelaxed, kRelaxed, value,
                                         expected) == expected;
  }
  /// The host sees nothing until the kernel has ended.
  __device__ void publish(volatile std::int32_t* at, std::int32_t value) const { *at = value; }

 private:
  static constexpr unsigned kLocalFence = 1;
  /// SPIR-V's numbers for a scope and an order of atomics.
  static constexpr int kDevice = 1;
  static constexpr int kRelaxed = 0;

  template <class T>
  __device__ static GRADINE_GLOBAL T* in_global(T* at) {
    return (GRADINE_GLOBAL T*)at;
  }

  __device__ std::size_t group_start() const { return get_group_id(0) * group_size_; }

  __device__ int& offer(int of_lane, int word) const {
    return offers_[word * group_size_ + (index() & (group_size_ - kLanes)) + of_lane];
  }

  __device__ std::uint32_t lanes_that_offer(int wanted, int own) const {
    offer(lane(), 0) = own;
    barrier();
    std::uint32_t lanes = 0;
    for (int i = 0; i < kLanes; ++i) lanes |= std::uint32_t{offer(i, 0) == wanted} << i;
    barrier();
    return lanes;
  }

  Index first_block_;
  int group_size_;
  int* offers_;
};

using Bits128 = unsigned __attribute__((vector_size(16)));

__device__ inline int lowest_bit(std::uint32_t bits) { return std::countr_zero(bits); }
__device__ inline int count_bits(std::uint32_t bits) { return std::popcount(bits); }

enum class F16 : std::uint16_t {};
enum class Bf16 : std::uint16_t {};

// f16 arithmetic is an extension, so these conversions work on the bits.

__device__ inline float widen(Bf16 value) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(value) << 16);
}

__device__ inline float widen(F16 value) {
  const std::uint32_t sign = static_cast<std::uint32_t>(value) >> 15 << 31;
  const std::uint32_t bits = static_cast<std::uint32_t>(value) & 0x7fff;
  const std::uint32_t subnormal = std::bit_cast<std::uint32_t>(static_cast<float>(bits) * 0x1p-24F);
  const std::uint32_t rebiased =
      (bits << 13) + (bits < 0x7c00 ? (127 - 15) << 23 : (255 - 31) << 23);
  return std::bit_cast<float>(sign | (bits < 0x400 ? subnormal : rebiased));
}

/// `bits` without its lowest `dropped`, rounded to nearest even.
__device__ inline std::uint32_t rounded_off(std::uint32_t bits, int dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

__device__ inline Bf16 to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return static_cast<Bf16>(__builtin_isnan(value) ? 0x7fff : rounded_off(bits, 16));
}

__device__ inline F16 to_f16(float value) {
  const std::uint32_t sign = std::bit_cast<std::uint32_t>(value) >> 31 << 15;
  const float size = __builtin_fabsf(value);
  if (!(size < 65520)) return static_cast<F16>(__builtin_isnan(value) ? 0x7fff : sign | 0x7c00);
  // The last place of a half in f32 is that of a subnormal f16, so the sum rounds to it.
  if (size < 0x1p-14F)
    return static_cast<F16>(sign | (std::bit_cast<std::uint32_t>(size + 0.5F) & 0x7ff));
  return static_cast<F16>(sign |
                          rounded_off(std::bit_cast<std::uint32_t>(size) - ((127 - 15) << 23), 13));
}

/// The host reads the size and the work-group size off this function's name.
template <class Kernel, std::size_t kSize, int kGroupSize>
__global__ void run_kernel(const Kernel* __restrict kernel, Index first_block) {
  __shared__ int offers[kOfferWords * kGroupSize];
  const Thread thread(first_block, kGroupSize, offers);
  const auto with_memory = [&]<class Memory>(const Memory*) {
    alignas(Memory) __shared__ unsigned char bytes[sizeof(Memory)];
    (*kernel)(thread, *reinterpret_cast<Memory*>(bytes));
  };
  if constexpr (HasShared<Kernel>) {
    with_memory(static_cast<typename Kernel::Shared*>(nullptr));
  } else if constexpr (HasWarpShared<Kernel>) {
    with_memory(static_cast<typename Kernel::WarpShared*>(nullptr));
  } else {
    (*kernel)(thread);
  }
}

/// It never runs: naming the kernel here has the compiler emit it.
template <class Kernel>
const void* function_of() {
  return reinterpret_cast<const void*>(&run_kernel < Kernel, sizeof(Kernel),
                                       HasShared<Kernel> ? kThreads : kLanes >);
}

}  // namespace gradine::gpu
