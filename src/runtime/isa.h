// The instruction sets that kernels are compiled for.
//
// Leaf loops live in files named *kernels.cpp, which Highway compiles once for each set. Each
// exports a table of function pointers, and a plan keeps the table of the set that it chose. All
// else (checks, tiling, threading) compiles once and never includes Highway.
#pragma once

#include <span>

#include "core/names.h"

namespace gradine {

/// From the best to the worst.
enum class Isa : std::uint8_t { avx512, avx2, neon, scalar };

template <>
inline constexpr std::array kNames<Isa>{"avx512", "avx2", "neon", "scalar"};

/// The sets that this build has, this CPU runs and `GRADINE_MAX_ISA` allows, the best first.
std::span<const Isa> usable_isas();

}  // namespace gradine
