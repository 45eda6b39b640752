#pragma once

#include <span>

#include "gpu/kernels/sort.h"

namespace gradine {

/// Sorts items whose rows ascend by `KeyedRow::before`, on one thread of the CPU. `spare` is
/// scratch for as many.
void radix_sort(std::span<gpu::KeyedRow> items, gpu::KeyedRow* spare);

}  // namespace gradine
