// The instruction sets that kernels are compiled for.
//
// Microkernels live in files named *kernels.cpp, which Highway compiles once for each set. Each
// exports a table of function pointers, and a plan keeps the table of the set that it chose. All
// else (checks, tiling, threading) compiles once and never includes Highway.
#pragma once

#include <span>

#include "core/names.h"
#include "platform/cpu.h"

namespace gradine {

template <>
inline constexpr std::array kNames<Isa> = platform::kIsaNames;

/// The sets that this build has, this CPU runs and `GRADINE_MAX_ISA` allows, the best first.
inline std::span<const Isa> usable_isas() { return platform::cpu().isas; }

}  // namespace gradine
