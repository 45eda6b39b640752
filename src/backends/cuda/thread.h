// All that a kernel's body may know of CUDA. The tests have a twin of this file for the host.
#pragma once

#include <cstring>
#include <type_traits>

#include "backends/block.h"
#include "backends/kernel_table.h"
#include "core/index.h"

namespace gradine::gpu {

class Thread {
 public:
  __device__ explicit Thread(Index first_block) : first_block_(first_block) {}

  __device__ Index block() const { return first_block_ + blockIdx.x; }
  /// In its block, in its warp, and of its warp in the block.
  __device__ int index() const { return static_cast<int>(threadIdx.x); }
  __device__ int lane() const { return static_cast<int>(threadIdx.x % kLanes); }
  __device__ int warp() const { return static_cast<int>(threadIdx.x / kLanes); }
  /// Among all threads of the kernel, and among all its warps.
  __device__ Index global() const { return block() * kThreads + index(); }
  __device__ Index global_warp() const { return block() * kWarps + warp(); }

  /// The same thread, in a kernel that starts this many blocks later.
  __device__ Thread without_blocks(Index blocks) const { return Thread(first_block_ - blocks); }

  /// Every thread of the block must come here.
  __device__ void barrier() const { __syncthreads(); }

  /// The `value` of lane `source`. Every lane of the warp must come here, as to `ballot`.
  template <class T>
  __device__ T shuffle(T value, int source) const {
    static_assert(sizeof(T) % sizeof(int) == 0);
    int words[sizeof(T) / sizeof(int)];
    memcpy(words, &value, sizeof(T));
    for (int& word : words) word = __shfl_sync(~0U, word, source);
    memcpy(&value, words, sizeof(T));
    return value;
  }
  /// A bit for each lane whose `condition` holds.
  __device__ std::uint32_t ballot(bool condition) const { return __ballot_sync(~0U, condition); }

  /// A bit for each lane that has the same `key`.
  __device__ std::uint32_t match(int key) const { return __match_any_sync(~0U, key); }
  /// Orders the lanes' accesses to shared memory, as `barrier` does for the block.
  __device__ void warp_barrier() const { __syncwarp(); }

  /// These return what was there before. There are none for floating types.
  __device__ std::int32_t atomic_add(std::int32_t* at, std::int32_t term) const {
    return atomicAdd(at, term);
  }
  __device__ Index atomic_add(Index* at, Index term) const {
    return atomicAdd(reinterpret_cast<unsigned long long*>(at), term);
  }
  __device__ Index atomic_max(Index* at, Index value) const {
    return atomicMax(reinterpret_cast<long long*>(at), value);
  }
  /// True if it found `expected`, and so stored `value`.
  __device__ bool atomic_replace(std::int32_t* at, std::int32_t expected,
                                 std::int32_t value) const {
    return atomicCAS(at, expected, value) == expected;
  }
  /// Stores `value` such that a host which sees it also sees this thread's earlier stores.
  __device__ void publish(volatile std::int32_t* at, std::int32_t value) const {
    __threadfence_system();
    *at = value;
  }

 private:
  Index first_block_;
};

/// What moves 16 bytes in one instruction.
using Bits128 = __uint128_t;

__device__ inline int lowest_bit(std::uint32_t bits) { return __ffs(bits) - 1; }
__device__ inline int count_bits(std::uint32_t bits) { return __popc(bits); }

// The toolkit's headers for these types take longer to compile than most of our kernels.
enum class F16 : std::uint16_t {};
enum class Bf16 : std::uint16_t {};

__device__ inline float widen(F16 value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(static_cast<std::uint16_t>(value)));
  return wide;
}

__device__ inline float widen(Bf16 value) {
  return __uint_as_float(static_cast<std::uint32_t>(value) << 16);
}

__device__ inline F16 to_f16(float value) {
  std::uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return F16{bits};
}

__device__ inline Bf16 to_bf16(float value) {
  std::uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return Bf16{bits};
}

template <class T>
inline constexpr bool kIsF64 = std::is_same_v<T, double>;
template <template <class...> class Kernel, class... Arguments>
inline constexpr bool kIsF64<Kernel<Arguments...>> = (kIsF64<Arguments> || ...);

/// The blocks that must fit in a multiprocessor's 64K registers. Four leave a thread 64, and keep
/// enough loads in flight for the speed of memory. A kernel that memory does not bound may set
/// `kRegisters` higher, and those in f64 take what they need.
template <class Kernel>
constexpr int fewest_blocks() {
  if constexpr (kIsF64<Kernel>) {
    return 1;
  } else if constexpr (requires { Kernel::kRegisters; }) {
    return (1 << 16) / (kThreads * Kernel::kRegisters);
  } else {
    return 4;
  }
}

/// `__grid_constant__` lets the body index its arguments without copying them to local memory.
template <class Kernel>
__global__ void __launch_bounds__(kThreads, fewest_blocks<Kernel>())
    run_kernel(const __grid_constant__ Kernel kernel, Index first_block) {
  if constexpr (HasShared<Kernel>) {
    using Shared = typename Kernel::Shared;
    alignas(Shared) __shared__ unsigned char bytes[sizeof(Shared)];
    kernel(Thread(first_block), *reinterpret_cast<Shared*>(bytes));
  } else if constexpr (HasWarpShared<Kernel>) {
    using Own = typename Kernel::WarpShared;
    alignas(Own) __shared__ unsigned char bytes[kWarps * sizeof(Own)];
    const Thread thread(first_block);
    kernel(thread, reinterpret_cast<Own*>(bytes)[thread.warp()]);
  } else {
    kernel(Thread(first_block));
  }
}

template <class Kernel>
const void* function_of() {
  return reinterpret_cast<const void*>(&run_kernel<Kernel>);
}

}  // namespace gradine::gpu
