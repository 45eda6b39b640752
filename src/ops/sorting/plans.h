// The plans of the family. Only the ranking of lines differs between devices.
#pragma once

#include <gradine/ops/sorting.h>

#include "ops/common/along_axis.h"
#include "ops/sorting/keys.h"
#include "runtime/planner.h"

namespace gradine::sorting {

/// The options of a `topk`, or those of a sort as the `topk` of whole lines. The axis counts from
/// the start.
TopkOptions as_topk(const Signature& call, const Shape& x);

/// Which k indices come first in each line of x, a dense [outer, extent, inner].
struct Ranking {
  Keys keys(const Run& run) const { return {run.data<void>(x), x.dtype(), descending, descending}; }

  AlongAxis lines;
  Index k;
  bool descending;
  Buffer x;
  /// Dense i64, [outer, k, inner].
  Buffer indices;
};

using AddRanking = void (*)(Planner&, const Ranking&);
void add_cpu_ranking(Planner& plan, const Ranking& ranking);
/// For a `k` of 1 and an x of `T`. The first NaN wins in either direction.
template <class T>
void add_cpu_argmax(Planner& plan, const Ranking& ranking);

/// For `sort`, `argsort` and `topk`.
PlanFunction ranked_by(AddRanking add_ranking);
/// For the gradients of `sort` and `topk`.
void plan_unsort(Planner& plan);

void plan_argmax(Planner& plan);
void plan_argmin(Planner& plan);

}  // namespace gradine::sorting
