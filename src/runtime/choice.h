// Which implementation runs a problem. The choice rests on the problem and the chip, never on time.
#pragma once

#include "runtime/isa.h"
#include "runtime/signature.h"

namespace gradine {

inline constexpr std::string_view kReferenceName = "reference";

struct Choice {
  /// Null for the reference.
  const Implementation* implementation = nullptr;
  Isa isa = Isa::scalar;
  /// The name of the instruction set, or of the GPU's back end.
  std::string_view target{};

  /// "gemm:avx2"
  std::string name() const;
};

/// The first implementation that supports the problem and matches `wanted`, which may be empty.
Choice choose(const Signature& signature, std::string_view wanted);

}  // namespace gradine
