#include <gradine/operation.h>

#include "graph/custom.h"
#include "graph/rule.h"

namespace gradine {

Operation operation_of(const Var& var) {
  const graph::Node& node = graph::node_of(var);
  Operation operation{"parameter", node.operands, node.options, graph::Access::output(var), &node};
  if (node.role == graph::Node::Role::input) operation.op = "input";
  if (node.role == graph::Node::Role::constant) operation.op = "constant";
  if (!node.is_leaf()) operation.op = node.stops_gradient ? "detach" : node.op->name;
  if (graph::is_custom(node) && node.op->traits.may_be_identity) {
    return {"reorder", {node.operands[0]}, {}, 0, &node};
  }
  return operation;
}

std::vector<Var> make_expression(std::string_view op, std::vector<Var> operands, std::any options) {
  const Operator& record = find_operator(schema_of(op).name);
  const std::any defaults = record.default_options();
  if (!options.has_value()) options = defaults;
  require(options.type() == defaults.type(), "{}: the options are another operator's", op);
  require(record.variadic || operands.size() <= record.inputs.size(),
          "{}: got {} inputs, expected {}", op, operands.size(), record.inputs.size());
  operands.resize(std::max(operands.size(), record.inputs.size()));

  const auto own = graph::rule_of(op).expression;
  const Var first = own != nullptr ? own(operands, options)
                                   : graph::apply(op, std::move(operands), std::move(options));
  std::vector<Var> results;
  for (std::size_t i = 0; i < record.outputs.size(); ++i) {
    if (!record.outputs[i].optional) results.push_back(graph::Access::sibling(first, i));
  }
  return results;
}

std::vector<Var> make_expression(std::string_view op, std::vector<Var> operands, std::any options,
                                 const std::vector<Output>& outputs) {
  for (const Output& output : outputs) {
    require(!output.tensor && !output.accumulate,
            "{}: an expression makes its own outputs, and cannot write or add to a tensor", op);
  }
  const Var first = graph::apply(find_operator(op).name, std::move(operands), std::move(options),
                                 {outputs.begin(), outputs.end()});
  std::vector<Var> results;
  for (const Spec& spec : graph::node_of(first).specs) {
    results.push_back(spec ? graph::Access::sibling(first, results.size()) : Var());
  }
  return results;
}

}  // namespace gradine
