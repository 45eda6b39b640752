// Deformable convolution as matrix products over blocks of samples.
//
// The column matrix has a row for each output pixel, and in it every channel of every tap. Only a
// few blocks of its rows exist at a time.
#pragma once

#include "cpu/gemm/microkernel.h"
#include "runtime/planner.h"

namespace gradine::deform_conv {

/// These sample and sum in T, and multiply by the weights with `kernel`.
template <class T>
void plan_forward(Planner& plan, const gemm::Microkernel& kernel);

template <class T>
void plan_backward(Planner& plan, const gemm::Microkernel& kernel);

}  // namespace gradine::deform_conv
