#include "ops/einsum/contraction.h"

#include <gradine/ops/einsum.h>
#include <gradine/ops/reduce.h>

#include <limits>

#include "core/geometry.h"
#include "ops/einsum/equation.h"

namespace gradine::einstein {
namespace {

/// A tensor whose labels all differ, and which has no axis of extent 1.
struct Factor {
  /// A buffer without blocks. Along a label that comes twice, the strides add up to a diagonal's.
  static Factor of(const Buffer& whole, const Labels& all) {
    Labels labels;
    Shape shape;
    Dims strides;
    for (int axis = 0; axis < whole.rank(); ++axis) {
      if (whole.shape()[axis] == 1) continue;
      if (!has(labels, all[axis])) {
        labels += all[axis];
        shape.push_back(whole.shape()[axis]);
        strides.push_back(0);
      }
      strides[labels.find(all[axis])] += whole.strides()[axis];
    }
    return {whole.view(shape, strides), labels};
  }

  Buffer buffer;
  Labels labels;
};

/// Those of `labels` that `others` has, or lacks.
Labels among(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return !has(others, label); });
  return labels;
}

Labels outside(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return has(others, label); });
  return labels;
}

/// Multiplies factors two at a time, and sums over each label as soon as no other needs it.
class Contraction {
 public:
  Contraction(Planner& plan, const Equation& equation) : plan_(plan), equation_(equation) {}

  void add(const Buffer& input, const Labels& labels) {
    factors_.push_back(Factor::of(plan_.unblocked(input), labels));
  }

  /// Writes the call's output, whose axes have these labels.
  void finish(const Labels& labels) {
    Buffer whole = plan_.output(0);
    const auto is_empty = [](const Factor& factor) { return factor.buffer.count() == 0; };
    if (std::ranges::any_of(factors_, is_empty)) return plan_.fill(0, whole);
    if (is_blocked(whole)) whole = plan_.output(0, plan_.signature().compute_type());
    const Factor output = Factor::of(whole, labels);
    if (output.buffer.count() < whole.count()) plan_.fill(0, whole);

    wanted_ = output.labels;
    for (std::size_t i = 0; i < factors_.size(); ++i) {
      factors_[i] = summed(factors_[i], needed_beyond(i, i));
    }
    while (factors_.size() > 1) {
      const auto [i, j] = cheapest_pair();
      factors_[i] = product(factors_[i], factors_[j], needed_beyond(i, j));
      factors_.erase(factors_.begin() + j);
    }
    plan_.copy(seen_as(factors_[0], wanted_), output.buffer);
  }

 private:
  /// The labels of the result, and of all factors but these two.
  Labels needed_beyond(std::size_t i, std::size_t j) const {
    Labels needed = wanted_;
    for (std::size_t k = 0; k < factors_.size(); ++k) {
      if (k != i && k != j) needed += factors_[k].labels;
    }
    return needed;
  }

  /// The two whose product takes the fewest multiplications.
  std::pair<std::size_t, std::size_t> cheapest_pair() const {
    std::pair<std::size_t, std::size_t> best{0, 1};
    double least = std::numeric_limits<double>::infinity();
    for (std::size_t i = 0; i < factors_.size(); ++i) {
      for (std::size_t j = i + 1; j < factors_.size(); ++j) {
        auto cost = static_cast<double>(factors_[i].buffer.count());
        for (const char label : outside(factors_[j].labels, factors_[i].labels)) {
          cost *= equation_.extent(label);
        }
        if (cost < least) best = {i, j};
        least = std::min(least, cost);
      }
    }
    return best;
  }

  Factor scratch(const Labels& labels) const {
    return {plan_.temporary(Spec(equation_.shape(labels), plan_.signature().compute_type())),
            labels};
  }

  /// The factor with these axes. It repeats along those that it lacks.
  Buffer seen_as(const Factor& factor, const Labels& labels) const {
    const Shape shape = equation_.shape(labels);
    Dims strides;
    for (const char label : labels) {
      const std::size_t axis = factor.labels.find(label);
      strides.push_back(axis == Labels::npos ? 0 : factor.buffer.strides()[axis]);
    }
    return factor.buffer.view(shape, strides);
  }

  Factor summed(const Factor& factor, const Labels& needed) const {
    Dims axes;
    for (const char label : outside(factor.labels, needed))
      axes.push_back(factor.labels.find(label));
    if (axes.empty()) return factor;
    Factor sums = scratch(among(factor.labels, needed));
    plan_.call("sum", {factor.buffer}, {sums.buffer}, ReduceOptions{.axes = axes});
    return sums;
  }

  /// The factor as [batch, rows, columns], with a group of labels on each axis. It is copied only
  /// if the strides of some group do not merge.
  Buffer as_matrices(const Factor& factor, const std::array<Labels, 3>& groups) const {
    const Buffer ordered = seen_as(factor, groups[0] + groups[1] + groups[2]);
    Shape shape;
    Dims strides;
    bool merges = true;
    for (int axis = 0; const Labels& group : groups) {
      for (std::size_t i = 0; i < group.size(); ++i, ++axis) {
        merges &= i == 0 ||
                  ordered.strides()[axis - 1] == ordered.strides()[axis] * ordered.shape()[axis];
      }
      shape.push_back(equation_.shape(group).product());
      strides.push_back(group.empty() ? 0 : ordered.strides()[axis - 1]);
    }
    // Only a plain matrix reaches the fastest products.
    const int skipped = groups[0].empty() ? 1 : 0;
    shape = part_of(shape, skipped);
    if (merges) return ordered.view(shape, part_of(strides, skipped));
    return plan_.converted(ordered, ordered.dtype()).view(Spec(shape, ordered.dtype()));
  }

  Factor product(const Factor& a, const Factor& b, const Labels& needed) const {
    const Labels batch = among(among(a.labels, b.labels), needed);
    const Labels inner = outside(among(a.labels, b.labels), needed);
    const Labels rows = outside(a.labels, b.labels);
    const Labels columns = outside(b.labels, a.labels);
    Factor c = scratch(batch + rows + columns);
    if (inner.empty()) {
      plan_.call("mul", {seen_as(a, c.labels), seen_as(b, c.labels)}, {c.buffer});
    } else {
      plan_.call("matmul",
                 {as_matrices(a, {batch, rows, inner}), as_matrices(b, {batch, inner, columns})},
                 {as_matrices(c, {batch, rows, columns})});
    }
    return c;
  }

  Planner& plan_;
  const Equation& equation_;
  std::vector<Factor> factors_;
  Labels wanted_;
};

}  // namespace

void decompose(Planner& plan) {
  const Equation equation(plan.signature());
  Contraction contraction(plan, equation);
  for (std::size_t i = 0; i < equation.operands.size(); ++i) {
    contraction.add(plan.input(i), equation.operands[i]);
  }
  contraction.finish(equation.result);
}

void decompose_backward(Planner& plan) {
  const Equation equation(plan.signature());
  const Index wanted = plan.options<EinsumBackwardOptions>().operand;
  Contraction contraction(plan, equation);
  contraction.add(plan.input(0), equation.result);
  for (Index i = 0; i < std::ssize(equation.operands); ++i) {
    if (i != wanted) contraction.add(plan.input(equation.first + i), equation.operands[i]);
  }
  contraction.finish(equation.operands[wanted]);
}

}  // namespace gradine::einstein
