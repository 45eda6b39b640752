#pragma once

#include <gradine/ops/dropout.h>

#include <map>
#include <unordered_map>

#include "graph/apply.h"
#include "graph/evaluate.h"
#include "graph/walk.h"

namespace gradine::graph {

/// A loss as a training step computes it, and the state that the step advances.
///
/// Uses of one state take turns, in the order in which they were built. A batch norm sees the
/// running statistics that the use before it left. Dropouts draw from the streams 0, 1 and so on,
/// whichever they hold, so that a step depends on no expression outside its loss.
class StepGraph {
 public:
  struct Advance {
    Var state;
    /// Its value after the last use.
    Var next;
  };

  /// Changes no expression: those that must differ are copied.
  explicit StepGraph(const Var& given_loss) {
    current_spec(given_loss);
    std::vector<Var> order = topological_order(given_loss);
    std::erase_if(order, [](const Var& var) { return node_of(var).is_leaf(); });
    std::ranges::sort(order, {}, [](const Var& var) { return node_of(var).born; });
    for (const Var& var : order) add(var);
    loss = in_step(given_loss);
  }

  Var loss;
  std::vector<Advance> advances;
  /// Those of the states that are dropouts'.
  std::vector<Var> generators;

 private:
  void add(const Var& var) {
    const Node& node = node_of(var);
    std::vector<Var> operands = node.operands;
    for (Var& operand : operands) operand = in_step(operand);
    std::any options = node.options;
    auto* const draws = std::any_cast<DropoutOptions>(&options);
    const bool renumbered = draws != nullptr && renumber(node.operands[1], draws->stream);
    if (draws == nullptr) read_latest_state(node, operands);
    if (renumbered || operands != node.operands) {
      copies_[&node] = reapply(node, std::move(operands), std::move(options));
    }
    for (std::size_t i = 0; i < node.specs.size(); ++i) {
      const std::optional<int> port = node.op->outputs[i].advances;
      if (!port || !node.specs[i]) continue;
      const Var& state = node.operands[*port];
      const Node::Role role = node_of(state).role;
      require(role == Node::Role::parameter || role == Node::Role::input,
              "step: {} advances its {}, which must be a parameter or an input", node.op->name,
              node.op->input(*port).name);
      advance(state, in_step(Access::sibling(var, i)), draws != nullptr);
    }
  }

  /// What stands for an expression that has been added.
  Var in_step(const Var& var) const {
    const auto copy = var ? copies_.find(&node_of(var)) : copies_.end();
    return copy == copies_.end() ? var : Access::sibling(copy->second, Access::output(var));
  }

  /// True if the number changes. A dropout and its gradient get the same.
  bool renumber(const Var& generator, Index& stream) {
    std::map<Index, Index>& numbers = streams_[&node_of(generator)];
    const Index held = stream;
    stream = numbers.try_emplace(held, std::ssize(numbers)).first->second;
    return stream != held;
  }

  void read_latest_state(const Node& node, std::vector<Var>& operands) const {
    for (const Port& output : node.op->outputs) {
      if (!output.advances || !operands[*output.advances]) continue;
      Var& state = operands[*output.advances];
      const auto found = positions_.find(&node_of(state));
      if (found != positions_.end()) state = advances[found->second].next;
    }
  }

  void advance(const Var& state, const Var& next, bool is_generator) {
    const auto [position, is_new] = positions_.try_emplace(&node_of(state), positions_.size());
    if (is_new) advances.push_back({state, {}});
    if (is_new && is_generator) generators.push_back(state);
    advances[position->second].next = next;
  }

  std::unordered_map<const Node*, Var> copies_;
  /// Of each state in `advances`.
  std::unordered_map<const Node*, std::size_t> positions_;
  /// For each generator: from the stream that a use holds to the one that it has in the step.
  std::unordered_map<const Node*, std::map<Index, Index>> streams_;
};

}  // namespace gradine::graph
