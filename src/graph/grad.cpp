// Reverse-mode differentiation.
#include "graph/grad.h"

#include <map>
#include <unordered_map>

#include "graph/rule.h"
#include "graph/walk.h"

namespace gradine {
namespace graph {
namespace {

/// Gradients flow into first outputs only. The others are saved for backward passes.
class Differentiator {
 public:
  Differentiator(const Var& y, const std::vector<Var>& xs) : order_(topological_order(y)) {
    for (const Var& x : xs) on_path_.insert(&node_of(x));
    for (const Var& var : order_) {
      const std::vector<bool> needed = needed_inputs(node_of(var));
      if (std::ranges::count(needed, true) > 0) on_path_.insert(&node_of(var));
    }
  }

  void propagate(const Var& y, const Var& dy) {
    add(y, dy);
    for (; !order_.empty(); order_.pop_back()) {
      const Var& var = order_.back();
      join_readers(Access::sibling(var, 0));
      if (gradients_.contains(&node_of(var))) pull_back(Access::sibling(var, 0));
    }
  }

  /// `Var()` if none flows to it.
  Var gradient_of(const Var& x) const {
    const auto found = gradients_.find(&node_of(x));
    // Had y depended on a later output, `require_first_output` would have thrown.
    return found != gradients_.end() && Access::output(x) == 0 ? found->second : Var();
  }

 private:
  std::vector<bool> needed_inputs(const Node& node) const {
    std::vector<bool> needed(node.operands.size());
    for (std::size_t i = 0; i < needed.size() && !node.stops_gradient; ++i) {
      const Var& operand = node.operands[i];
      needed[i] = operand && !node.op->input(i).constant && on_path_.contains(&node_of(operand)) &&
                  is_floating(operand.dtype());
    }
    return needed;
  }

  void pull_back(const Var& y) {
    const Node& node = node_of(y);
    const std::vector<bool> needed = needed_inputs(node);
    if (std::ranges::count(needed, true) == 0) return;
    const Rule& rule = rule_of(node.op->name);
    if (rule.join != nullptr) {
      require_first_output(node.operands[0]);
      readers_[&node_of(node.operands[0])][rule.op].push_back({y, gradients_.at(&node)});
      return;
    }

    const Borrowed context(node);
    Backward backward(y, gradients_.at(&node), needed);
    rule.build ? rule.build(backward) : backward.emit_declared();
    for (std::size_t i = 0; i < needed.size(); ++i) {
      if (!needed[i]) continue;
      require<Unsupported>(static_cast<bool>(backward.gradients()[i]),
                           "grad: {} has no gradient for {}", node.op->name,
                           node.op->input(i).name);
      add(node.operands[i], backward.gradients()[i]);
    }
  }

  /// Adds what was put off until all readers of `x` had their gradients.
  void join_readers(const Var& x) {
    const auto waiting = readers_.extract(&node_of(x));
    if (!waiting) return;
    for (const auto& [op, readers] : waiting.mapped()) {
      const Borrowed context(node_of(readers.front().y));
      for (const Var& term : rule_of(op).join(x, readers)) add(x, term);
    }
  }

  static void require_first_output(const Var& x) {
    if (Access::output(x) == 0) return;
    fail<Unsupported>("grad: the output {} of {} cannot be differentiated",
                      node_of(x).op->outputs[Access::output(x)].name, node_of(x).op->name);
  }

  void add(const Var& x, const Var& gradient) {
    require_first_output(x);
    Var& sum = gradients_[&node_of(x)];
    sum = sum ? apply("add", {sum, gradient}, {}, {like(x)}) : gradient;
  }

  std::vector<Var> order_;
  /// The nodes that depend on some x.
  std::unordered_set<const Node*> on_path_;
  std::unordered_map<const Node*, Var> gradients_;
  /// Of each node, by their operator: those whose rule joins them.
  std::unordered_map<const Node*, std::map<std::string_view, std::vector<Reader>>> readers_;
};

}  // namespace

Gradients differentiate(const Var& y, const std::vector<Var>& xs, const Var& dy) {
  require(is_floating(y.dtype()), "grad: y is {}, expected a floating type", y.dtype());
  require(dy || y.spec().count() == 1,
          "grad: y has shape {}; reduce it to one element, or pass its gradient dy", y.shape());
  if (dy) {
    require(dy.shape() == y.shape(), "grad: dy has shape {}, expected that of y, {}", dy.shape(),
            y.shape());
  }
  for (const Var& x : xs) {
    require(is_floating(x.dtype()), "grad: x is {}, expected a floating type", x.dtype());
  }

  const Borrowed context(node_of(y));
  Differentiator differentiator(y, xs);
  differentiator.propagate(y, dy ? apply("reorder", {dy}, {}, {like(y)}) : filled_like(y, 1));
  Gradients gradients;
  for (const Var& x : xs) {
    const Var gradient = differentiator.gradient_of(x);
    gradients.values.push_back(gradient ? gradient : filled_like(x, 0));
    gradients.reached.push_back(static_cast<bool>(gradient));
  }
  return gradients;
}

}  // namespace graph

std::vector<Var> grad(const Var& y, const std::vector<Var>& xs, const Var& dy) {
  return graph::differentiate(y, xs, dy).values;
}

Var grad(const Var& y, const Var& x, const Var& dy) { return grad(y, std::vector{x}, dy).front(); }

}  // namespace gradine
