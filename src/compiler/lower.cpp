#include <set>
#include <unordered_map>

#include "compiler/passes.h"
#include "graph/evaluate.h"
#include "graph/walk.h"

namespace gradine::graph {
namespace {

/// Also those of which only the spec is needed. The differentiator builds each gradient right
/// after the one that it needs, so in this order values die early.
std::vector<Var> in_order_of_birth(const std::vector<Var>& outputs) {
  std::vector<Var> order;
  std::unordered_set<const Node*> seen;
  for (const Var& output : outputs) {
    current_spec(output);
    walk(
        output, Edges::values_and_specs, [&](const Node& node) { return seen.contains(&node); },
        [&](const Var& var) {
          seen.insert(&node_of(var));
          order.push_back(var);
        });
  }
  std::ranges::sort(order, {}, [](const Var& var) { return node_of(var).born; });
  return order;
}

class Lowering {
 public:
  void add(const Var& var) {
    const Node& node = node_of(var);
    const bool is_constant = node.role == Node::Role::constant || folds(node);
    if (is_constant) constants_.insert(&node);
    results_[&node] = is_constant || node.is_leaf() ? sources(var) : calls(node);
  }

  void add_output(const Var& var) {
    const Node& node = node_of(var);
    const Spec& spec = node.specs[Access::output(var)];
    ValueId id = value(var);
    if (ir_.spec(id) != spec || !ir_.is_in_arena(id) || !given_.insert(ir_.owner(id)).second) {
      const ValueId copy = ir_.add_value(spec);
      ir_.calls.push_back({&find_operator("reorder"), {}, {id}, {copy}, node.context});
      id = copy;
    }
    ir_.outputs.push_back(id);
  }

  Ir finish() && { return std::move(ir_); }

 private:
  ValueId value(const Var& var) const {
    return var ? results_.at(&node_of(var))[Access::output(var)] : kNoValue;
  }

  /// A large broadcast is quicker to make again than to keep. What takes its spec from another
  /// expression folds all the same, since a resize compiles anew.
  bool folds(const Node& node) const {
    constexpr Index kSmall = 1 << 12;
    Index read = kSmall;
    for (const Var& operand : node.operands) {
      if (!operand) continue;
      if (!constants_.contains(&node_of(operand))) return false;
      read += ir_.spec(value(operand)).count();
    }
    return !node.is_leaf() && node.specs[0].count() <= read;
  }

  std::vector<ValueId> sources(const Var& var) {
    std::vector<ValueId> ids;
    for (const Spec& spec : node_of(var).specs) {
      ids.push_back(spec ? ir_.add_value(spec, Access::sibling(var, ids.size())) : kNoValue);
    }
    return ids;
  }

  std::vector<ValueId> calls(const Node& node) {
    Call call{node.op, node.options, {}, {}, node.context};
    for (const Var& operand : node.operands) call.inputs.push_back(value(operand));
    const Problem problem = problem_of(node, [&](const Var& var) { return ir_.spec(value(var)); });
    const Signature signature = resolve(problem, node.run_context().precision);
    if (const auto view = as_view(signature, call.inputs[0])) return {*view};

    // Custom operators may differ in nothing but their records.
    std::string key = text("{} {} {} {}", to_string(signature), join(call.inputs, ","),
                           reinterpret_cast<std::uintptr_t>(node.op),
                           reinterpret_cast<std::uintptr_t>(node.context.get()));
    const auto [shared, is_new] = shared_.try_emplace(std::move(key));
    if (!is_new) return shared->second;
    for (const Spec& spec : signature.outputs) {
      call.outputs.push_back(spec ? ir_.add_value(spec) : kNoValue);
    }
    call.options = signature.any_options;
    return shared->second = ir_.calls.emplace_back(std::move(call)).outputs;
  }

  std::optional<ValueId> as_view(const Signature& call, ValueId input) {
    const Spec& x = call.inputs[0];
    const Spec& y = call.outputs[0];
    if (call.op->traits.may_be_identity && x == y) return input;
    const auto view = call.op->traits.view;
    if (view == nullptr || x.dtype() != y.dtype() || x.device() != y.device()) return {};
    const std::optional<Layout> layout = view(call);
    if (!layout) return {};
    return ir_.add_view(input, Spec(y.shape(), y.dtype(), *layout, y.device()));
  }

  Ir ir_;
  std::unordered_map<const Node*, std::vector<ValueId>> results_;
  std::unordered_set<const Node*> constants_;
  /// The outputs of each distinct call.
  std::unordered_map<std::string, std::vector<ValueId>> shared_;
  std::set<ValueId> given_;
};

}  // namespace

Ir lower(const std::vector<Var>& outputs) {
  Lowering lowering;
  for (const Var& var : in_order_of_birth(outputs)) lowering.add(var);
  for (const Var& output : outputs) lowering.add_output(output);
  return std::move(lowering).finish();
}

void prune(Ir& ir) {
  std::vector<bool> is_read(ir.values.size());
  const auto read = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      if (id != kNoValue) is_read[ir.owner(id)] = true;
    }
  };
  const auto is_needed = [&](ValueId id) { return id != kNoValue && is_read[ir.owner(id)]; };
  read(ir.outputs);
  std::vector<Call> kept;
  for (; !ir.calls.empty(); ir.calls.pop_back()) {
    Call& call = ir.calls.back();
    if (std::ranges::none_of(call.outputs, is_needed)) continue;
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
      if (call.op->outputs[i].optional && !is_needed(call.outputs[i])) call.outputs[i] = kNoValue;
    }
    read(call.inputs);
    kept.push_back(std::move(call));
  }
  std::ranges::reverse(kept);
  ir.calls = std::move(kept);
}

}  // namespace gradine::graph
