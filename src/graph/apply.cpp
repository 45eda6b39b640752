#include "graph/apply.h"

#include "graph/evaluate.h"

namespace gradine::graph {

Var apply(std::string_view op, std::vector<Var> operands, std::any options,
          std::vector<Request> requests) {
  const auto node = std::make_shared<Node>();
  node->op = &find_operator(op);
  node->options = std::move(options);
  node->operands = std::move(operands);
  node->operands.resize(std::max(node->operands.size(), node->op->inputs.size()));
  node->requests = std::move(requests);
  node->requests.resize(std::max(node->requests.size(), node->op->outputs.size()));
  node->context = scope_context();
  for (const Var& operand : node->operands) {
    if (!operand) continue;
    current_spec(operand);
    if (!node->context) node->context = node_of(operand).context;
  }
  for (const Request& request : node->requests) {
    if (request.like) current_spec(request.like);
  }
  infer(*node);
  return Access::make(node);
}

Request like(const Var& var) {
  Request request;
  request.like = var;
  return request;
}

Var demand(const Var& var, std::size_t output) {
  current_spec(var);
  Node& node = node_of(var);
  if (!node.specs[output]) {
    node.requests[output].output.wanted = true;
    infer(node);
    mark_written(node);
  }
  return Access::sibling(var, output);
}

}  // namespace gradine::graph
