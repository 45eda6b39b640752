// The one description of the CPU. Nothing else asks the hardware what it is.
//
// It picks kernels, and how they fetch and store. It has no cache sizes, since block sizes set the
// order of sums, which must not vary from one machine to the next.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace gradine {

/// The instruction sets that kernels are compiled for, from the best to the worst.
enum class Isa : std::uint8_t { avx512, avx2, neon, scalar };

namespace platform {

inline constexpr std::array<std::string_view, 4> kIsaNames{"avx512", "avx2", "neon", "scalar"};

struct Cpu {
  /// The sets that this build has, the CPU runs and `GRADINE_MAX_ISA` allows, the best first.
  std::vector<Isa> isas;
  /// AVX512-BF16's dot product can be used. Without it, the bf16 microkernel is emulated.
  bool bf16_dot = false;
  /// The bf16 microkernel beats the f32 one. Zen 4 and 5 run it at twice the rate of f32, and
  /// Intel's cores with AMX at half.
  bool fast_bf16 = false;
  /// One instruction multiplies pairs of int16 and adds them to a sum: AVX512-VNNI for `avx512`,
  /// and AVX-VNNI for `avx2`. Without it, that takes two.
  bool avx512_vnni = false;
  bool avx_vnni = false;
  /// The int16 microkernel beats the f32 one. It does not on Zen 2 and before, which have one
  /// integer multiplier beside two for floats.
  bool fast_int16 = false;
  /// On Intel's cores, loads that miss L1 and non-temporal stores wait for the same dozen line fill
  /// buffers. There a GEMM loses a fifth by non-temporal stores, and gains by prefetching C.
  bool few_line_buffers = false;
};

/// What was detected, with the overrides in `GRADINE_CPU`, such as
/// "few_line_buffers=1,fast_bf16=0". These let any machine test another vendor's paths. Throws for
/// a bad value of either variable.
const Cpu& cpu();

/// Tells the core that this thread is in a spin loop.
inline void spin_pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Makes this thread's non-temporal stores visible to other threads.
inline void store_fence() {
#ifdef __x86_64__
  __builtin_ia32_sfence();
#endif
}

}  // namespace platform
}  // namespace gradine
