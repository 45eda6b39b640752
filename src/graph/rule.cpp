#include "graph/rule.h"

namespace gradine::graph {
namespace {

/// The number of ports if none has this name.
std::size_t port_named(const std::vector<Port>& ports, std::string_view name) {
  return std::ranges::find(ports, name, &Port::name) - ports.begin();
}

}  // namespace

void Backward::emit(const std::vector<std::size_t>& inputs, std::string_view op,
                    std::vector<Var> operands, std::any options) {
  if (std::ranges::none_of(inputs, [&](std::size_t i) { return needs(i); })) return;
  std::vector<Request> requests;
  requests.reserve(inputs.size());
  for (const std::size_t i : inputs) requests.push_back(like(needs(i) ? input(i) : Var()));
  const Var first = apply(op, std::move(operands), std::move(options), std::move(requests));
  for (std::size_t output = 0; const std::size_t i : inputs) {
    if (needs(i)) set_[i] = Access::sibling(first, output);
    ++output;
  }
}

void Backward::emit_declared() {
  const Node& node = node_of(y_);
  require<Unsupported>(!node.op->gradient.empty(), "grad: {} cannot be differentiated",
                       node.op->name);
  for (const GradientCall& call : node.op->gradient) {
    std::vector<std::size_t> inputs(call.outputs.size());
    std::ranges::transform(call.outputs, inputs.begin(), [&](std::string_view gradient) {
      return port_named(node.op->inputs, gradient.substr(1));
    });
    // Naming an optional output has the forward call make it, so unneeded calls name nothing.
    if (std::ranges::none_of(inputs, [&](std::size_t i) { return needs(i); })) continue;
    std::vector<Var> operands(call.inputs.size());
    std::ranges::transform(call.inputs, operands.begin(),
                           [&](std::string_view name) { return named(name); });
    emit(inputs, call.op, std::move(operands), call.shares_options ? node.options : std::any());
  }
}

Var Backward::named(std::string_view name) const {
  const Operator& op = *node_of(y_).op;
  if (const std::size_t i = port_named(op.inputs, name); i < op.inputs.size()) return input(i);
  if (const std::size_t i = port_named(op.outputs, name); i < op.outputs.size()) return saved(i);
  const std::string_view port = name.substr(1);
  return port == op.outputs[0].name ? dy_ : set_.at(port_named(op.inputs, port));
}

const Rule& rule_of(std::string_view op) {
  static const Rule none;
  static const std::vector<Rule> rules = [] {
    std::vector<Rule> all;
    for (const auto family : {conv_rules, dropout_rules, einsum_rules, layout_rules, norm_rules,
                              pool_rules, resize_rules, slicing_rules}) {
      std::ranges::move(family(), std::back_inserter(all));
    }
    return all;
  }();
  const auto found = std::ranges::find(rules, op, &Rule::op);
  return found == rules.end() ? none : *found;
}

}  // namespace gradine::graph
