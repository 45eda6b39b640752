// Fused attention. A task takes one head through blocks of queries. A block's scores for all keys
// stay in the worker's cache, from the product that makes them through the softmax to the products
// that use them. The backward pass makes them again.
#pragma once

#include "cpu/gemm/microkernel.h"
#include "runtime/planner.h"

namespace gradine::attention {

template <class T>
void plan_forward(Planner& plan, const gemm::Microkernel& kernel);

template <class T>
void plan_backward(Planner& plan, const gemm::Microkernel& kernel);

}  // namespace gradine::attention
