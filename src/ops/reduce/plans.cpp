#include "ops/reduce/plans.h"

#include "cpu/engines/reduction.h"
#include "ops/common/along_axis.h"
#include "ops/common/for_each.h"
#include "ops/common/promotion.h"
#include "ops/reduce/axes.h"
#include "ops/reduce/cpu/kernels.h"
#include "runtime/broadcast.h"
#include "runtime/reduction.h"

namespace gradine::reduce {
namespace {

/// Scratch in the shape and the memory order of `like`.
Buffer scratch_like(Planner& plan, const Spec& like, DType dtype) {
  return plan.temporary(Spec(like.shape(), dtype, Layout::ordered(memory_order(like))));
}

/// Scratch that holds an elementwise operator's result for the first input.
Buffer mapped(Planner& plan, std::string_view op, DType dtype) {
  Buffer result = scratch_like(plan, plan.input(0), dtype);
  plan.call(op, {plan.input(0)}, {result});
  return result;
}

/// Reduces `x`, which has the shape of the first input, over the problem's axes.
void add_reduced(Planner& plan, Reduction kind, const Buffer& x, const Buffer& y) {
  const auto add =
      plan.signature().compute_type() == DType::f64 ? add_reduction<double> : add_reduction<float>;
  add(plan, kind, x, ReducedAxes(plan.signature(), x.shape()).axes, y, 1);
}

void fold_integers(Planner& plan, Reduction fold) {
  const Buffer y = plan.output(0);
  const ReducedAxes reduced(plan.signature(), plan.input(0).shape());
  if (plan.input(0).count() == 0) return plan.fill(0, y);
  if (!is_gpu(plan.device())) {
    return add_cpu_reduction<Index>(plan, fold, plan.input(0), reduced.axes, y, 1);
  }
  const Dims order = memory_order(plan.input(0));
  Buffer partial = plan.input(0, plan.input(0).dtype(), Layout::ordered(order));
  for (const Index axis : reduced.axes) {
    while (partial.shape()[axis] > 1) {
      Shape shape = partial.shape();
      const AlongAxis lines(shape, order, static_cast<int>(axis));
      const Chunks chunks = chunks_of(plan, lines.outer, lines.extent, lines.inner);
      shape[axis] = chunks.per_line.value();
      const Buffer results = plan.temporary(Spec(shape, DType::i64, Layout::ordered(order)));
      add_for_each(plan, chunks.count(), chunks.length, [=](const Run& run) {
        return FoldIntegers{chunks, fold, run.data<void>(partial), partial.dtype(),
                            run.data<Index>(results)};
      });
      partial = results;
    }
  }
  plan.copy(with_unit_axes(plan, partial, y.shape()), y);
}

/// A blocked scan: the totals of the chunks, their own running sum, and then the chunks from there.
template <class T>
void add_scan(Planner& plan, const Chunks& chunks, bool exclusive, bool reverse, const Buffer& x,
              const Buffer& y) {
  using Sum = Scan<T>::Sum;
  const auto add_pass = [&](const Buffer& starts, const Buffer& sums, const Buffer& totals) {
    add_for_each(plan, chunks.count(), chunks.length, [=](const Run& run) {
      return Scan<T>{chunks,
                     exclusive,
                     reverse,
                     run.data<T>(x),
                     run.data<Sum>(starts),
                     run.data<T>(sums),
                     run.data<Sum>(totals)};
    });
  };
  if (chunks.are_whole_lines()) return add_pass({}, y, {});
  const Buffer totals = plan.temporary(Spec({chunks.count()}, dtype_of<Sum>()));
  const Buffer starts = plan.temporary(totals);
  add_pass({}, {}, totals);
  add_scan<Sum>(plan, chunks_of(plan, chunks.outer, chunks.per_line.value(), chunks.inner.value()),
                true, false, totals, starts);
  add_pass(starts, y, {});
}

/// Neighbouring lines are the lanes of a vector.
template <class T>
void add_scan_of_columns(Planner& plan, const AlongAxis& lines, bool exclusive, bool reverse,
                         const Buffer& x, const Buffer& y) {
  plan.step([=, scan = ScanKernels<T>::get(plan.isa()).columns](const Run& run) {
    for_column_blocks(run.context(), lines, [&](Index plane, Index first, Index count) {
      const Index row = plane * lines.extent + (reverse ? lines.extent - 1 : 0);
      const Index start = row * lines.inner + first;
      scan(run.data<T>(x) + start, lines.extent, reverse ? -lines.inner : lines.inner, count,
           exclusive, run.data<T>(y) + start);
    });
  });
}

void add_running_sum(Planner& plan, bool is_backward) {
  const auto& options = plan.options<CumsumOptions>();
  const Dims order = memory_order(plan.input(0));
  const Buffer x = plan.input(0, loop_type(plan.signature()), Layout::ordered(order));
  const Buffer y = plan.output(0, x.dtype(), Layout::ordered(order));
  const AlongAxis lines(x.shape(), order, resolve_axis(options.axis, x.rank()));
  const bool reverse = options.reverse != is_backward;
  constexpr Index kFewestColumns = 8;
  with_loop_type(x.dtype(), [&]<class T>(T) {
    if (!is_gpu(plan.device()) && lines.inner >= kFewestColumns) {
      return add_scan_of_columns<T>(plan, lines, options.exclusive, reverse, x, y);
    }
    add_scan<T>(plan, chunks_of(plan, lines.outer, lines.extent, lines.inner), options.exclusive,
                reverse, x, y);
  });
}

}  // namespace

void plan_fold(Planner& plan, Reduction fold) {
  if (!is_floating(plan.input(0).dtype())) return fold_integers(plan, fold);
  add_reduced(plan, fold, plan.input(0), plan.output(0));
}

/// A sum of zeros and ones is 0 only if all are, however it rounds.
void plan_any(Planner& plan) {
  const Buffer truths = plan.input(0, DType::boolean, Layout::ordered(memory_order(plan.input(0))));
  add_reduced(plan, Reduction::sum, truths, plan.output(0));
}

void plan_all(Planner& plan) {
  const Buffer has_zero = scratch_like(plan, plan.output(0), DType::boolean);
  add_reduced(plan, Reduction::sum, mapped(plan, "logical_not", DType::boolean), has_zero);
  plan.call("logical_not", {has_zero}, {plan.output(0)});
}

void plan_cumsum(Planner& plan) { add_running_sum(plan, false); }
void plan_cumsum_backward(Planner& plan) { add_running_sum(plan, true); }

}  // namespace gradine::reduce
