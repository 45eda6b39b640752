#include "ops/sorting/cpu/kernels.h"
#include "ops/sorting/plans.h"

namespace gradine::sorting {

template <class T>
void add_cpu_argmax(Planner& plan, const Ranking& ranking) {
  plan.step([=, &kernels = ArgmaxKernels<T>::get(plan.isa())](const Run& run) {
    const AlongAxis& lines = ranking.lines;
    const T* const x = run.data<T>(ranking.x);
    Index* const indices = run.data<Index>(ranking.indices);
    const T sign = ranking.descending ? 1 : -1;
    for_column_blocks(run.context(), lines, [&](Index plane, Index first, Index count) {
      const T* const from = x + plane * lines.extent * lines.inner + first;
      if (lines.inner == 1) {
        indices[plane] = kernels.row(from, lines.extent, sign);
      } else {
        kernels.columns(from, lines.extent, lines.inner, count, sign,
                        indices + plane * lines.inner + first);
      }
    });
  });
}

template void add_cpu_argmax<float>(Planner&, const Ranking&);
template void add_cpu_argmax<double>(Planner&, const Ranking&);

}  // namespace gradine::sorting
