#include "ops/deform_conv/cpu/backward.h"

#include "ops/deform_conv/cpu/plan.h"
#include "runtime/reduction.h"

namespace gradine::deform_conv {

template <class T>
void plan_backward(Planner& plan, const gemm::Microkernel& kernel) {
  if (plan.input(kDy).count() == 0) {
    for (const Gradients output : {kDx, kDw, kDbias}) plan.fill(0, plan.output(output));
    return;
  }
  const Operands<T> shared(plan, kernel);
  if (plan.output(kDx) || plan.output(kDoffsets) || plan.output(kDmask)) {
    add_sample_gradients(plan, shared);
  }
  if (plan.output(kDw)) add_weight_gradient(plan, shared);
  if (const Buffer dbias = plan.output(kDbias)) {
    add_reduction<T>(plan, Reduction::sum, shared.dy, {0, 2, 3}, dbias);
  }
}

template void plan_backward<float>(Planner&, const gemm::Microkernel&);
template void plan_backward<double>(Planner&, const gemm::Microkernel&);

}  // namespace gradine::deform_conv
