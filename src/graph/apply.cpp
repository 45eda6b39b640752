#include "graph/apply.h"

#include "core/devices.h"
#include "graph/evaluate.h"
#include "runtime/custom_record.h"

namespace gradine::graph {
namespace {

Device device_holding(const Var& var) { return var ? current_spec(var).device() : Device::cpu; }

/// Constants, such as the 2 of `x * 2`, follow the rest to a GPU. They are copied once.
void bring_constants(Node& node) {
  if (node.op->traits.crosses_devices) return;
  const Device device = device_for(node.operands, node.requests);
  for (Var& operand : node.operands) {
    if (!is_gpu(device) || !operand || is_gpu(device_holding(operand))) continue;
    if (node_of(operand).role != Node::Role::constant) continue;
    Output there = make({}, operand.dtype());
    there.device = device;
    operand = apply("reorder", {operand}, {}, {there});
    node_of(operand).context = node.context;
  }
}

}  // namespace

std::shared_ptr<const Context> context_for(const std::vector<Var>& operands) {
  std::shared_ptr<const Context> context = scope_context();
  for (const Var& operand : operands) {
    if (!context && operand) context = node_of(operand).context;
  }
  return context;
}

Device device_for(const std::vector<Var>& operands, const std::vector<Request>& requests) {
  Device device = context_or_default(context_for(operands)).device;
  const auto consider = [&](const Var& var) {
    device = is_gpu(device) ? device : device_holding(var);
  };
  std::ranges::for_each(operands, consider);
  std::ranges::for_each(requests, consider, &Request::like);
  return device;
}

Var apply(std::string_view op, std::vector<Var> operands, std::any options,
          std::vector<Request> requests) {
  const auto node = std::make_shared<Node>();
  node->op = &find_operator(op, options);
  node->options = std::move(options);
  node->operands = std::move(operands);
  node->operands.resize(std::max(node->operands.size(), node->op->inputs.size()));
  node->requests = std::move(requests);
  node->requests.resize(std::max(node->requests.size(), node->op->outputs.size()));
  node->context = context_for(node->operands);
  for (const Var& operand : node->operands) {
    if (operand) current_spec(operand);
  }
  for (const Request& request : node->requests) {
    if (request.like) current_spec(request.like);
  }
  bring_constants(*node);
  infer(*node);
  node->born = node->spec_state.computed;
  return Access::make(node);
}

Var reapply(const Node& node, std::vector<Var> operands, std::any options) {
  const Borrowed context(node);
  Var result = apply(node.op->name, std::move(operands), std::move(options), node.requests);
  node_of(result).stops_gradient = node.stops_gradient;
  node_of(result).check_resize = node.check_resize;
  return result;
}

Request like(const Var& var) {
  Request request;
  request.like = var;
  return request;
}

Var filled_like(const Var& var, double value) {
  return apply("broadcast", {constant(value)}, {}, {like(var)});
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
