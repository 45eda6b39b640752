#pragma once

#include <cstdint>

namespace gradine::gpu {

/// The upper half of a 128-bit product. SPIR-V has no such type, but OpenCL has the function.
constexpr std::uint64_t high_product(std::uint64_t a, std::uint64_t b) {
#ifdef __SPIRV__
  return ::mul_hi(a, b);
#else
  return static_cast<std::uint64_t>((__uint128_t{a} * b) >> 64);
#endif
}

}  // namespace gradine::gpu
