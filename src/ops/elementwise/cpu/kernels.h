#pragma once

#include "cpu/engines/map_kernels.h"
#include "runtime/isa.h"

namespace gradine {

template <class T>
struct ElementwiseKernels {
  struct Entry {
    /// As in `Formula`.
    std::string_view name;
    /// One for each output. Each takes all of the operator's inputs.
    std::array<MapKernel<T>*, 2> microkernels;
    /// The same function with conversions in registers, or null. The operator has one output.
    ConvertingKernel* converting = nullptr;
  };

  const Entry& operator[](std::string_view name) const {
    const auto found = std::ranges::find(entries, name, &Entry::name);
    require<Unsupported>(found != entries.end(), "there is no kernel for {}", name);
    return *found;
  }

  std::span<const Entry> entries;

  static const ElementwiseKernels& get(Isa isa);
};

}  // namespace gradine
