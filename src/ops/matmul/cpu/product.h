#pragma once

#include "cpu/gemm/scaled.h"

namespace gradine {

/// Is given each finished block of a product of two matrices, while that is in the cache. The
/// result must be row-major, in the type of the sums, and must not accumulate.
using ProductEpilogue = std::function<void(const Run&, const Block& rows, const Block& columns)>;

/// Adds the steps for y = a·b + bias. `a` is [..., M, K] and `b` is [..., K, N], of one rank, and
/// their leading axes broadcast. The product is summed over those that are 1 in `y`. Buffers may
/// have any type and layout, and `y` may accumulate. `a` and `b` are multiplied by `kernel`.
/// A GPU's plan goes on to `gpu::add_product`.
void add_product(Planner& plan, const gemm::Microkernel& kernel, const Buffer& a, const Buffer& b,
                 const Buffer& bias, const Buffer& y, const ProductEpilogue& epilogue = {});

}  // namespace gradine
