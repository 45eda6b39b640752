// The elementwise microkernels for integers and booleans.
#pragma once

#include "cpu/engines/map_kernels.h"
#include "ops/elementwise/integers.h"
#include "runtime/isa.h"

namespace gradine {

struct IntegerKernels {
  /// `formula.function` must be the kernel's own.
  using Arithmetic = void(const elementwise::IntegerFormula& formula, const MapSpan<Index>& span);

  struct Logic {
    /// As in `Formula`.
    std::string_view name;
    MapKernel<bool>* microkernel;
  };

  /// By `IntegerFormula::Function`.
  std::span<Arithmetic* const> arithmetic;
  std::span<const Logic> logic;

  static const IntegerKernels& get(Isa isa);
};

}  // namespace gradine
