#include "ops/softmax/cpu/plan.h"

#include <gradine/ops/softmax.h>

#include <atomic>

#include "core/geometry.h"
#include "ops/common/along_axis.h"
#include "ops/softmax/cpu/kernels.h"
#include "runtime/reduction.h"

namespace gradine::softmaxes {
namespace {

/// Lines that a kernel takes at once, and where they begin among the elements and among all lines.
struct Block {
  Lines lines;
  Index offset;
  Index first;
};

/// A tensor as [outer, size, inner] in memory, where `size` is the extent of the softmax's axis.
class Geometry {
 public:
  Geometry(const Spec& x, int axis)
      : axis_(axis), order_(order_for(x, axis)), along_(x.shape(), order_, axis) {}

  /// The layout that the kernels work in.
  Layout layout() const { return Layout::ordered(order_); }

  /// That of a tensor with an element a line, which lacks the axis.
  Layout line_layout() const { return without_axis(order_, axis_); }

  template <class Visit>
  void for_blocks(const Run& run, const Visit& visit) const {
    const Index size = along_.extent;
    const Index inner = along_.inner;
    // Contiguous lines are one long strip. Lines that lie side by side make a strip an outer index.
    const Index strips = inner == 1 ? 1 : along_.outer;
    const Index length = inner == 1 ? along_.outer : inner;
    const Index fitting =
        inner == 1 ? kCachedAlong / size : std::max(kCachedAcross / size, kFewLines);
    const Index width = even_part(length, std::min(fitting, Lines::kMost));
    const Index across = ceil_div(length, width);
    parallel_ranges(
        run.context(), strips * across, width * size * kCost, [&](Index begin, Index end) {
          for (Index i = begin; i < end; ++i) {
            const Index strip = i / across;
            const Index line = i % across * width;
            const Lines lines{std::min(width, length - line), size, inner};
            visit(
                Block{lines, strip * length * size + lines.offset(line, 0), strip * length + line});
          }
        });
  }

 private:
  /// The elements of a block, which its second and third pass find in L1 or in L2.
  static constexpr Index kCachedAlong = 1 << 11;
  static constexpr Index kCachedAcross = 1 << 15;
  /// Shorter runs than these waste their vectors.
  static constexpr Index kFewElements = 16;
  static constexpr Index kFewLines = 32;
  /// The time of an element, in those of a copy.
  static constexpr Index kCost = 2;

  /// The order of `x`, unless its runs are short. Then the axis moves to the end that makes them
  /// long, since a transposition costs less than vectors that are mostly empty.
  static Dims order_for(const Spec& x, int axis) {
    const Dims order = memory_order(x);
    const auto [outer, size, inner] = AlongAxis(x.shape(), order, axis);
    if ((inner == 1 ? size : inner) >= kFewElements) return order;
    const auto place = static_cast<int>(inverse(order)[axis]);
    const Dims others = joined(part_of(order, 0, place), part_of(order, place + 1));
    return size >= kFewElements ? joined(others, {axis}) : joined({axis}, others);
  }

  int axis_;
  Dims order_;
  AlongAxis along_;
};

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

[[noreturn]] void report_label(const Spec& spec, const Index* labels, Index classes,
                               Index ignored) {
  Dims index = Dims::filled(spec.rank(), 0);
  const auto label = [&] { return labels[spec.offset(index)]; };
  while (label() == ignored || (label() >= 0 && label() < classes)) advance(index, spec.shape());
  fail("labels{} is {}, expected 0 to {}, or ignore_index, {}", index, label(), classes - 1,
       ignored);
}

/// What both passes of the cross-entropy work on. Making it adds the step that checks the labels.
template <class T>
struct Classification {
  explicit Classification(Planner& plan)
      : options(plan.options<CrossEntropyOptions>()),
        kernels(Kernels<T>::get(plan.isa())),
        geometry(plan.input(0), 1),
        logits(plan.input(0, dtype_of<T>(), geometry.layout())),
        labels(plan.input(1, DType::i64, geometry.line_layout())),
        divisor(plan.temporary(Spec({}, DType::f64))) {
    plan.step([*this](const Run& run) {
      const Index counted = count_labels(run);
      *run.data<double>(divisor) = options.reduction == LossReduction::mean ? counted : 1;
    });
  }

  /// The number of those that are not ignored. Throws for the first that is out of range.
  Index count_labels(const Run& run) const {
    const Index* const values = run.data<Index>(labels);
    const Index classes = logits.shape()[1];
    const Index ignored = options.ignore_index;
    std::atomic<Index> counted = 0;
    std::atomic<bool> valid = true;
    parallel_ranges(run.context(), labels.count(), 1, [&](Index begin, Index end) {
      const auto is_bad = [=](Index label) {
        return (label < 0 || label >= classes) && label != ignored;
      };
      counted += end - begin - std::count(values + begin, values + end, ignored);
      if (std::any_of(values + begin, values + end, is_bad)) valid = false;
    });
    if (!valid) report_label(labels, values, classes, ignored);
    return counted;
  }

  void set_losses(const Run& run, const Block& block, T* losses) const {
    const T* const x = run.data<T>(logits) + block.offset;
    const Index* const own = run.data<Index>(labels) + block.first;
    const auto smoothing = static_cast<T>(options.label_smoothing);
    std::array<T, Lines::kMost> maxima;
    std::array<T, Lines::kMost> gaps;
    kernels.log_sums(block.lines, x, maxima.data(), losses);
    if (smoothing > 0) kernels.mean_gaps(block.lines, x, maxima.data(), gaps.data());
    for (Index line = 0; line < block.lines.count; ++line) {
      if (own[line] == options.ignore_index) {
        losses[line] = 0;
        continue;
      }
      const T gap = maxima[line] - x[block.lines.offset(line, own[line])];
      if (smoothing < 1) losses[line] += (1 - smoothing) * gap;
      if (smoothing > 0) losses[line] += smoothing * gaps[line];
    }
  }

  /// dx = (softmax(x) - target)·weight, and 0 for an ignored line whatever its logits are.
  void set_gradients(const Run& run, const Block& block, const T* weights, T* dx) const {
    const Lines& lines = block.lines;
    const Index* const own = run.data<Index>(labels) + block.first;
    const auto smoothing = static_cast<T>(options.label_smoothing);
    kernels.softmax(lines, run.data<T>(logits) + block.offset, weights, smoothing / lines.size, dx);
    for (Index line = 0; line < lines.count; ++line) {
      if (own[line] == options.ignore_index) {
        for (Index c = 0; c < lines.size; ++c) dx[lines.offset(line, c)] = 0;
      } else {
        dx[lines.offset(line, own[line])] -= (1 - smoothing) * weights[line];
      }
    }
  }

  bool reduces() const { return options.reduction != LossReduction::none; }

  CrossEntropyOptions options;
  const Kernels<T>& kernels;
  Geometry geometry;
  Buffer logits;
  Buffer labels;
  /// What the sum of the losses is divided by.
  Buffer divisor;
};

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
    shared.fill(*given / *run.data<double>(problem.divisor));
    problem.geometry.for_blocks(run, [&](const Block& block) {
      problem.set_gradients(run, block, problem.reduces() ? shared.data() : given + block.first,
                            run.data<T>(dlogits) + block.offset);
    });
  });
}

template struct Cpu<float>;
template struct Cpu<double>;

}  // namespace gradine::softmaxes
