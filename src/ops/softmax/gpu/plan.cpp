#include <gradine/ops/softmax.h>

#include "gpu/engines/element_fault.h"
#include "gpu/engines/reduction.h"
#include "ops/common/along_axis.h"
#include "ops/families.h"
#include "ops/softmax/gpu/kernels.h"

namespace gradine::gpu {
namespace {

/// The lines along an axis of `x`, if that is dense in its own order.
Lines lines_along(const Spec& x, Index axis) {
  const AlongAxis along(x.shape(), memory_order(x), resolve_axis(axis, x.rank()));
  return {along.outer, along.extent, along.inner};
}

template <class T, bool kLogarithm>
void plan_softmax(Planner& plan) {
  const Lines lines = lines_along(plan.input(0), plan.options<SoftmaxOptions>().axis);
  const Layout layout = Layout::ordered(memory_order(plan.input(0)));
  const Buffer given = readable<T>(plan, plan.input(0), layout);
  const Buffer result = writable<T>(plan, 0, layout);
  if (plan.signature().inputs.size() == 1) {
    return launch(plan, lines.blocks(), [=](const Run& run) {
      return Softmax<T>{lines, kLogarithm, reals<T>(run, given), reals<T>(run, result)};
    });
  }
  const Buffer dy = readable<T>(plan, plan.input(1), layout);
  launch(plan, lines.blocks(), [=](const Run& run) {
    return SoftmaxGradient<T>{lines, kLogarithm, reals<T>(run, given), reals<T>(run, dy),
                              reals<T>(run, result)};
  });
}

/// What both passes of the cross-entropy work on. Making it adds the steps that check the labels.
template <class T>
struct LabelledLines {
  explicit LabelledLines(Planner& plan)
      : options(plan.options<CrossEntropyOptions>()),
        lines(lines_along(plan.input(0), 1)),
        layout(Layout::ordered(memory_order(plan.input(0)))),
        line_layout(without_axis(layout.order(), 1)),
        logits(readable<T>(plan, plan.input(0), layout)),
        weight(readable<T>(plan, plan.input(plan.signature().inputs.size() - 1), Layout())) {
    const Buffer row_major = plan.input(1, DType::i64);
    add_check(plan, row_major);
    labels = plan.converted(row_major, DType::i64, line_layout);
  }

  void add_check(Planner& plan, const Buffer& given) {
    const Index blocks = blocks_for(given.count());
    const bool is_mean = options.reduction == LossReduction::mean;
    const Buffer counted = is_mean ? plan.temporary(Spec({blocks}, DType::f64)) : Buffer();
    const Buffer wide_weight = is_mean ? plan.converted(weight, DType::f64) : Buffer();
    const ElementFault bad_label =
        element_fault(plan, "labels", given.shape(),
                      text("0 to {}, or ignore_index, {}", lines.size - 1, options.ignore_index));
    launch(plan, blocks, [=, classes = lines.size, ignored = options.ignore_index](const Run& run) {
      return CheckLabels{run.data<Index>(given),
                         given.count(),
                         classes,
                         ignored,
                         bad_label,
                         run.data<double>(wide_weight),
                         run.data<double>(counted)};
    });
    divisor = counted;
    if (counted.count() <= 1) return;
    divisor = plan.temporary(Spec({}, DType::f64));
    gpu::add_reduction<double>(plan, Reduction::sum, counted, {0}, divisor);
  }

  Classified<T> bound(const Run& run) const {
    return {lines,
            reals<T>(run, logits),
            run.data<Index>(labels),
            reals<T>(run, weight),
            options.ignore_index,
            static_cast<T>(options.label_smoothing),
            run.data<double>(divisor)};
  }

  bool reduces() const { return options.reduction != LossReduction::none; }

  CrossEntropyOptions options;
  Lines lines;
  Layout layout;
  /// Of a tensor with an element for each line.
  Layout line_layout;
  Buffer logits;
  Buffer weight;
  Buffer labels;
  Buffer divisor;
};

template <class T>
void plan_cross_entropy(Planner& plan) {
  const LabelledLines<T> problem(plan);
  const Spec each(problem.labels.shape(), dtype_of<T>(), problem.line_layout);
  const Buffer losses =
      problem.reduces() ? plan.temporary(each) : writable<T>(plan, 0, problem.line_layout);
  launch(plan, problem.lines.blocks(), [=](const Run& run) {
    return CrossEntropy<T>{problem.bound(run), reals<T>(run, losses)};
  });
  if (!problem.reduces()) return;
  // The lines have divided their losses already. The mean of no lines is 0 / 0.
  const bool undefined = each.count() == 0 && problem.options.reduction == LossReduction::mean;
  gpu::add_reduction<T>(plan, Reduction::sum, losses, identity_order(each.rank()), plan.output(0),
                        undefined ? 0 : 1);
}

template <class T>
void plan_cross_entropy_gradient(Planner& plan) {
  const LabelledLines<T> problem(plan);
  const Buffer dloss =
      readable<T>(plan, plan.input(2), problem.reduces() ? Layout() : problem.line_layout);
  const Buffer dlogits = writable<T>(plan, 0, problem.layout);
  launch(plan, problem.lines.blocks(), [=](const Run& run) {
    return CrossEntropyGradient<T>{problem.bound(run), problem.reduces(), reals<T>(run, dloss),
                                   reals<T>(run, dlogits)};
  });
}

}  // namespace

std::vector<Entry> softmax_entries() {
  const Implementation softmax{"lines",
                               by_type(plan_softmax<float, false>, plan_softmax<double, false>)};
  const Implementation log_softmax{"lines",
                                   by_type(plan_softmax<float, true>, plan_softmax<double, true>)};
  return {
      {"softmax", softmax},
      {"softmax_backward", softmax},
      {"log_softmax", log_softmax},
      {"log_softmax_backward", log_softmax},
      {"cross_entropy", {"lines", by_type(plan_cross_entropy<float>, plan_cross_entropy<double>)}},
      {"cross_entropy_backward",
       {"lines",
        by_type(plan_cross_entropy_gradient<float>, plan_cross_entropy_gradient<double>)}}};
}

}  // namespace gradine::gpu
