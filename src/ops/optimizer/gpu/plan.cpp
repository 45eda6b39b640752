#include <gradine/ops/optimizer.h>

#include "gpu/engines/map.h"
#include "ops/families.h"
#include "ops/optimizer/gpu/kernels.h"

namespace gradine::gpu {
namespace {

template <class T>
void plan_sgd_step(Planner& plan) {
  const auto& [momentum, decay, nesterov] = plan.options<SgdOptions>();
  gpu::add_map(plan, SgdStep<T>{{}, static_cast<T>(momentum), static_cast<T>(decay), nesterov},
               {plan.input(0), plan.input(1), plan.input(2), plan.input(3), plan.input(4)},
               {plan.output(0), plan.output(1)});
}

template <class T>
void plan_adamw_step(Planner& plan) {
  const AdamWOptions options = plan.options<AdamWOptions>();
  const Buffer rate = readable<T>(plan, plan.input(4));
  const Buffer step = readable<T>(plan, plan.input(6));
  const Buffer factors = plan.temporary(Spec({AdamWFactors<T>::kCount}, dtype_of<T>()));
  launch(plan, 1, [=](const Run& run) {
    return AdamWFactors<T>{options.beta1,       options.beta2,       options.weight_decay,
                           reals<T>(run, rate), reals<T>(run, step), run.data<T>(factors)};
  });

  std::vector inputs{plan.input(0), plan.input(1), plan.input(2), plan.input(3), plan.input(5)};
  for (Index i = 0; i < factors.count(); ++i) {
    inputs.push_back(factors.view(Spec({}, factors.dtype()), i));
  }
  const AdamWStep<T> update{{},
                            static_cast<T>(1 - options.beta1),
                            static_cast<T>(1 - options.beta2),
                            static_cast<T>(options.epsilon)};
  gpu::add_map(plan, update, inputs, {plan.output(0), plan.output(1), plan.output(2)});
}

template <class T>
void plan_ema_step(Planner& plan) {
  gpu::add_map(plan, EmaStep<T>{}, {plan.input(0), plan.input(1), plan.input(2)}, {plan.output(0)});
}

}  // namespace

std::vector<Entry> optimizer_entries() {
  return {{"sgd_step", {"map", by_type(plan_sgd_step<float>, plan_sgd_step<double>)}},
          {"adamw_step", {"map", by_type(plan_adamw_step<float>, plan_adamw_step<double>)}},
          {"ema_step", {"map", by_type(plan_ema_step<float>, plan_ema_step<double>)}}};
}

}  // namespace gradine::gpu
