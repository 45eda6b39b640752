#include <gradine/ops/dropout.h>

#include "gpu/engines/launch.h"
#include "ops/dropout/generator.h"
#include "ops/dropout/gpu/kernels.h"
#include "ops/families.h"

namespace gradine::gpu {
namespace {

template <class T>
void plan_drop(Planner& plan) {
  const Dims order = memory_order(plan.input(0));
  const Buffer x = readable<T>(plan, plan.input(0), Layout::ordered(order));
  const Buffer y = writable<T>(plan, 0, Layout::ordered(order));
  const Buffer state = plan.input(1, DType::i64);
  const Spec row_major(x.shape());
  Nest<1> positions;
  for (int i = x.rank() - 1; i >= 0; --i) {
    positions.wrap(x.shape()[order[i]], {row_major.strides()[order[i]]});
  }
  const DropoutOptions options = plan.options<DropoutOptions>();
  const DropRule rule(options.probability);
  launch(plan, blocks_for(ceil_div(x.count(), kFloat4Size)), [=](const Run& run) {
    return Drop<T>{positions,
                   rule.threshold,
                   static_cast<T>(rule.scale),
                   run.data<std::int64_t>(state),
                   options.stream,
                   reals<T>(run, x),
                   reals<T>(run, y)};
  });

  // The state advances last, since the next one may overwrite it.
  if (plan.signature().outputs.size() == 1 || !plan.output(1)) return;
  launch(plan, 1, [state, next = plan.output(1, DType::i64)](const Run& run) {
    return AdvanceDropoutState{run.data<std::uint64_t>(state), run.data<std::uint64_t>(next)};
  });
}

}  // namespace

std::vector<Entry> dropout_entries() {
  const Implementation hash{"hash", by_type(plan_drop<float>, plan_drop<double>)};
  return {{"dropout", hash}, {"dropout_backward", hash}};
}

}  // namespace gradine::gpu
