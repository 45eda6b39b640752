// The two halves of the backward pass.
#pragma once

#include "ops/deform_conv/cpu/sampler.h"

namespace gradine::deform_conv {

/// Tasks in one parallel loop that keep 64 cores busy.
inline constexpr Index kTasks = 128;

/// What both work with.
template <class T>
struct Operands {
  /// dy is multiplied by the weights with `microkernel`.
  Operands(Planner& plan, const gemm::Microkernel& microkernel)
      : geometry(plan.signature()),
        grouping(geometry),
        sampler(plan, plan.output(kDoffsets) || plan.output(kDmask) || plan.output(kDw)),
        kernel(microkernel),
        dy(plan.input(kDy, kernel.operands, "nhwc")) {}

  Geometry geometry;
  Grouping grouping;
  Sampler<T> sampler;
  const gemm::Microkernel& kernel;
  Buffer dy;
};

/// Adds the steps for those of dx, doffsets and dmask that are asked for.
template <class T>
void add_sample_gradients(Planner& plan, const Operands<T>& operands);

/// Adds the steps for dw.
template <class T>
void add_weight_gradient(Planner& plan, const Operands<T>& operands);

}  // namespace gradine::deform_conv
