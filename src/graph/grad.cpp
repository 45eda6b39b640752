// Reverse-mode differentiation.
#include "graph/grad.h"

#include <map>
#include <unordered_map>

#include "graph/custom.h"
#include "graph/rule.h"
#include "graph/tangent.h"
#include "graph/walk.h"

namespace gradine {
namespace graph {
namespace {

/// Takes the nodes behind y from the last to the first, and hands each one's gradients to its
/// operands.
class Differentiator {
 public:
  Differentiator(const Var& y, const std::vector<Var>& xs, const std::vector<Var>& ends) {
    for (const Var& x : xs) wanted_.insert(&node_of(x));
    on_path_ = wanted_;
    enqueue(topological_order(y, ends));
  }

  void propagate(const Var& y, const Var& dy) {
    add(y, dy);
    while (!order_.empty()) {
      const Var first = Access::sibling(order_.back(), 0);
      const Node* const node = &node_of(first);
      order_.pop_back();
      on_path_.erase(node);
      join_readers(first);
      const auto found = gradients_.find(node);
      if (found == gradients_.end()) continue;
      const std::vector<Var> dys = found->second;
      // The nodes of a tangent may die now, and new ones take their addresses.
      if (!wanted_.contains(node)) gradients_.erase(found);
      pull_back(first, dys);
    }
  }

  /// `Var()` if none flows to it.
  Var gradient_of(const Var& x) const {
    const auto found = gradients_.find(&node_of(x));
    return found == gradients_.end() ? Var() : found->second[Access::output(x)];
  }

 private:
  /// These nodes, which come operands first, are taken before all that still wait.
  void enqueue(const std::vector<Var>& nodes) {
    for (const Var& var : nodes) {
      if (std::ranges::count(needed_inputs(node_of(var)), true) > 0) on_path_.insert(&node_of(var));
      order_.push_back(var);
    }
  }

  bool needs(const Var& operand) const {
    return operand && on_path_.contains(&node_of(operand)) && is_floating(operand.dtype());
  }

  std::vector<bool> needed_inputs(const Node& node) const {
    std::vector<bool> needed(node.operands.size());
    for (std::size_t i = 0; i < needed.size() && !node.stops_gradient; ++i) {
      needed[i] = !node.op->input(i).constant && needs(node.operands[i]);
    }
    return needed;
  }

  /// `y` is a node's first output, and `dys` has a gradient or `Var()` for each.
  void pull_back(const Var& y, const std::vector<Var>& dys) {
    const Node& node = node_of(y);
    const std::vector<bool> needed = needed_inputs(node);
    if (std::ranges::count(needed, true) == 0) return;
    const Borrowed context(node);
    if (is_custom(node)) return add_all(node, needed, custom_gradients(y, dys));
    if (!node.op->backward_of.empty()) return pull_through_tangent(node, dys);

    // A forward operator's later outputs are by-products, saved for its backward pass.
    for (std::size_t i = 1; i < dys.size(); ++i) {
      require<Unsupported>(!dys[i], "grad: the output {} of {} cannot be differentiated",
                           node.op->outputs[i].name, node.op->name);
    }
    const Rule& rule = rule_of(node.op->name);
    if (rule.join != nullptr) {
      const Var& x = node.operands[0];
      readers_[&node_of(x)][{Access::output(x), rule.op}].push_back({y, dys[0]});
      return;
    }
    Backward backward(y, dys[0], needed);
    rule.build ? rule.build(backward) : backward.emit_declared();
    for (std::size_t i = 0; i < needed.size(); ++i) {
      require<Unsupported>(!needed[i] || backward.gradients()[i], "grad: {} has no gradient for {}",
                           node.op->name, node.op->input(i).name);
    }
    add_all(node, needed, backward.gradients());
  }

  /// As graph/tangent.h explains. The tangent's nodes take the place of the backward operator's.
  void pull_through_tangent(const Node& node, const std::vector<Var>& directions) {
    const Tangent arguments(node, directions);
    const Var tangent = tangent_of(arguments);
    enqueue(topological_order(tangent, arguments.given()));
    add(tangent, arguments.dy());
    if (needs(arguments.dy())) add(arguments.dy(), tangent);
  }

  /// Adds what was put off until all readers of this node had their gradients.
  void join_readers(const Var& first) {
    const auto waiting = readers_.extract(&node_of(first));
    if (!waiting) return;
    for (const auto& [kind, readers] : waiting.mapped()) {
      const Var x = Access::sibling(first, kind.first);
      const Borrowed context(node_of(readers.front().y));
      for (const Var& term : rule_of(kind.second).join(x, readers)) add(x, term);
    }
  }

  void add_all(const Node& node, const std::vector<bool>& needed, const std::vector<Var>& dxs) {
    for (std::size_t i = 0; i < needed.size(); ++i) {
      if (needed[i] && dxs[i]) add(node.operands[i], dxs[i]);
    }
  }

  void add(const Var& x, const Var& gradient) {
    std::vector<Var>& sums = gradients_[&node_of(x)];
    sums.resize(node_of(x).specs.size());
    Var& sum = sums[Access::output(x)];
    sum = sum ? apply("add", {sum, gradient}, {}, {like(x)}) : gradient;
  }

  /// The nodes that wait, the next one last.
  std::vector<Var> order_;
  /// The nodes of the xs.
  std::unordered_set<const Node*> wanted_;
  /// Those that wait and depend on some x.
  std::unordered_set<const Node*> on_path_;
  /// Of each output.
  std::unordered_map<const Node*, std::vector<Var>> gradients_;
  /// Of each node, by the output that they read and by their operator: those whose rule joins them.
  std::unordered_map<const Node*,
                     std::map<std::pair<std::size_t, std::string_view>, std::vector<Reader>>>
      readers_;
};

}  // namespace

Gradients differentiate(const Var& y, const std::vector<Var>& xs, const Var& dy,
                        const std::vector<Var>& ends) {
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
  Differentiator differentiator(y, xs, ends);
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
