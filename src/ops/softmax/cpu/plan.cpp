#include "ops/softmax/cpu/plan.h"

#include <gradine/ops/softmax.h>

#include "ops/softmax/cpu/classification.h"

namespace gradine::softmaxes {
namespace {

/// Adds the step that calls `microkernel(lines, pointers...)` on each block of the inputs and the
/// output.
template <class T, std::size_t... kInputs, class Microkernel>
void add_lines(Planner& plan, const Microkernel& microkernel) {
  const Buffer x = plan.input(0);
  const Geometry geometry(x, resolve_axis(plan.options<SoftmaxOptions>().axis, x.rank()));
  const std::array inputs{plan.input(kInputs, dtype_of<T>(), geometry.layout())...};
  const Buffer output = plan.output(0, dtype_of<T>(), geometry.layout());
  plan.step([=](const Run& run) {
    geometry.for_blocks(run, [&](const Block& block) {
      microkernel(block.lines, run.data<T>(inputs[kInputs]) + block.offset...,
                  run.data<T>(output) + block.offset);
    });
  });
}

}  // namespace

template <class T>
void Cpu<T>::softmax(Planner& plan) {
  add_lines<T, 0>(
      plan, [microkernel = Kernels<T>::get(plan.isa()).softmax](Lines lines, const T* x, T* y) {
        microkernel(lines, x, nullptr, 0, y);
      });
}

template <class T>
void Cpu<T>::softmax_backward(Planner& plan) {
  add_lines<T, 0, 1>(plan, Kernels<T>::get(plan.isa()).softmax_backward);
}

template <class T>
void Cpu<T>::log_softmax(Planner& plan) {
  add_lines<T, 0>(plan, Kernels<T>::get(plan.isa()).log_softmax);
}

template <class T>
void Cpu<T>::log_softmax_backward(Planner& plan) {
  add_lines<T, 0, 1>(plan, Kernels<T>::get(plan.isa()).log_softmax_backward);
}

template <class T>
void Cpu<T>::cross_entropy(Planner& plan) {
  const Classification<T> problem(plan);
  const Spec each(problem.labels.shape(), dtype_of<T>(), problem.geometry.line_layout());
  const Buffer losses =
      problem.reduces() ? plan.temporary(each) : plan.output(0, each.dtype(), each.layout());
  plan.step([=](const Run& run) {
    problem.geometry.for_blocks(run, [&](const Block& block) {
      problem.set_losses(run, block, run.data<T>(losses) + block.first);
    });
  });
  if (!problem.reduces()) return;
  const Buffer loss = plan.output(0, dtype_of<T>());
  add_reduction<T>(plan, Reduction::sum, losses, identity_order(losses.rank()), loss);
  plan.step([loss, divisor = problem.divisor](const Run& run) {
    *run.data<T>(loss) /= *run.data<double>(divisor);
  });
}

template <class T>
void Cpu<T>::cross_entropy_backward(Planner& plan) {
  const Classification<T> problem(plan);
  const Buffer dloss =
      plan.input(2, dtype_of<T>(), problem.reduces() ? Layout() : problem.geometry.line_layout());
  const Buffer dlogits = plan.output(0, dtype_of<T>(), problem.geometry.layout());
  plan.step([=](const Run& run) {
    const T* const given = run.data<T>(dloss);
    std::array<T, Lines::kMost> shared;
    const double divisor = *run.data<double>(problem.divisor);
    shared.fill(divisor == 0 ? 0 : *given / divisor);
    problem.geometry.for_blocks(run, [&](const Block& block) {
      problem.set_gradients(run, block, problem.reduces() ? shared.data() : given + block.first,
                            run.data<T>(dlogits) + block.offset);
    });
  });
}

template struct Cpu<float>;
template struct Cpu<double>;

}  // namespace gradine::softmaxes
