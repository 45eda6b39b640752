#include "graph/evaluate.h"

#include <atomic>

#include "graph/walk.h"
#include "runtime/signature.h"

namespace gradine::graph {
namespace {

std::atomic<Stamp> clock{1};
/// While these stand still, a node that has been checked needs no second look.
std::atomic<Stamp> writes{1};
std::atomic<Stamp> resizes{1};

const Spec& spec_of(const Var& var) { return node_of(var).specs[Access::output(var)]; }
const Tensor& value_of(const Var& var) { return node_of(var).values[Access::output(var)]; }

bool changed_since(const Var& var, Freshness Node::* state, Stamp stamp) {
  return var && (node_of(var).*state).changed > stamp;
}

void refresh_spec(Node& node) {
  const auto changed = [&](const Var& var) {
    return changed_since(var, &Node::spec_state, node.spec_state.computed);
  };
  if (std::ranges::any_of(node.operands, changed) ||
      std::ranges::any_of(node.requests, changed, &Request::like)) {
    if (node.check_resize) node.check_resize(spec_of(node.operands[0]));
    infer(node);
  }
}

void refresh_leaf(Node& leaf) {
  require(static_cast<bool>(leaf.values[0]),
          "an input of shape {} was read before it was written; fill it through write() or bind()",
          leaf.specs[0].shape());
  const std::lock_guard lock(leaf.mutex);
  if (!leaf.draft_pending) return;
  leaf.draft_copy.run("reorder", {}, {&leaf.draft, 1}, leaf.values, leaf.run_context());
  leaf.draft_pending = false;
}

/// A leaf's storage is left out of this, since training changes it in place.
bool passes_through(const Node& node) {
  return node.op->traits.may_be_identity && !node_of(node.operands[0]).is_leaf() &&
         spec_of(node.operands[0]) == node.specs[0];
}

void run(Node& node) {
  if (!node.plan) {
    // The old tensors may have other specs, or be an operand's.
    node.values.assign(node.specs.size(), Tensor());
    for (std::size_t i = 0; i < node.specs.size(); ++i) {
      if (node.specs[i]) node.values[i] = Tensor::empty(node.specs[i], node.run_context());
    }
    node.plan.emplace(problem_of(node, spec_of), node.run_context());
  }
  std::vector<Tensor> inputs;
  inputs.reserve(node.operands.size());
  for (const Var& operand : node.operands) inputs.push_back(operand ? value_of(operand) : Tensor());
  node.plan->run(inputs, node.values);
}

void refresh_value(Node& node) {
  const auto changed = [&](const Var& var) {
    return changed_since(var, &Node::value_state, node.value_state.computed);
  };
  if (node.value_state.computed != 0 && std::ranges::none_of(node.operands, changed)) return;
  if (passes_through(node)) {
    node.values = {value_of(node.operands[0])};
  } else {
    run(node);
  }
  node.value_state.computed = node.value_state.changed = ++clock;
}

}  // namespace

Problem problem_of(const Node& node, const std::function<Spec(const Var&)>& specs) {
  Problem problem{.op = std::string(node.op->name), .options = node.options};
  for (const Var& operand : node.operands) {
    problem.inputs.push_back(operand ? specs(operand) : Spec());
  }
  for (const Request& request : node.requests) {
    Output& output = problem.outputs.emplace_back(request.output);
    if (!request.like) continue;
    output = specs(request.like);
    output.layout = specs(request.like).layout().dense();
  }
  return problem;
}

void mark_written(Node& node) {
  node.value_state.changed = ++clock;
  ++writes;
}

void mark_resized(Node& node) {
  node.spec_state.changed = ++clock;
  ++resizes;
  mark_written(node);
}

void infer(Node& node) {
  std::vector<Spec> specs =
      resolve(problem_of(node, spec_of), node.run_context().precision).outputs;
  node.spec_state.computed = ++clock;
  for (std::size_t i = 0; i < node.specs.size(); ++i) {
    if (node.specs[i] && node.specs[i] != specs[i]) node.spec_state.changed = clock;
  }
  node.specs = std::move(specs);
  node.plan.reset();
  node.value_state = {};
}

const Spec& current_spec(const Var& var) {
  const Stamp now = resizes;
  walk(
      var, Edges::values_and_specs,
      [&](const Node& node) { return node.is_leaf() || node.spec_state.checked == now; },
      [&](const Var& next) {
        refresh_spec(node_of(next));
        node_of(next).spec_state.checked = now;
      });
  return spec_of(var);
}

const Tensor& current_value(const Var& var) {
  if (node_of(var).is_leaf()) {
    refresh_leaf(node_of(var));
    return value_of(var);
  }
  current_spec(var);
  const Stamp now = writes;
  // Leaves are never marked as checked, so that graphs on several threads can share them.
  walk(
      var, Edges::values, [&](const Node& node) { return node.value_state.checked == now; },
      [&](const Var& next) {
        Node& node = node_of(next);
        if (node.is_leaf()) return refresh_leaf(node);
        refresh_value(node);
        node.value_state.checked = now;
      });
  return value_of(var);
}

}  // namespace gradine::graph
