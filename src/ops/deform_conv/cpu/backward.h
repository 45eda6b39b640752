// The two halves of the backward pass.
#pragma once

#include "ops/deform_conv/cpu/sampler.h"

namespace gradine::deform_conv {

/// Tasks in one parallel loop that keep 64 cores busy.
inline constexpr Index kTasks = 128;

/// What both work with.
template <class T>
struct Operands {
  explicit Operands(Planner& plan)
      : geometry(plan.signature()),
        grouping(geometry),
        sampler(plan, plan.output(kDoffsets) || plan.output(kDmask) || plan.output(kDw)),
        gemm(GemmKernels<T>::get(plan.isa())),
        dy(plan.input(kDy, dtype_of<T>(), "nhwc")) {}

  const T* dy_of(const Run& run, Block block) const {
    return run.data<const T>(dy) +
           (block.image * geometry.out_pixels() + block.first) * geometry.filters;
  }

  Geometry geometry;
  Grouping grouping;
  Sampler<T> sampler;
  GemmKernels<T> gemm;
  Buffer dy;
};

/// Adds the steps for those of dx, doffsets and dmask that are asked for.
template <class T>
void add_sample_gradients(Planner& plan, const Operands<T>& operands);

/// Adds the steps for dw.
template <class T>
void add_weight_gradient(Planner& plan, const Operands<T>& operands);

}  // namespace gradine::deform_conv
