#include <gradine/operation.h>

#include "graph/node.h"

namespace gradine {

Operation operation_of(const Var& var) {
  const graph::Node& node = graph::node_of(var);
  Operation operation{"parameter", node.operands, node.options, graph::Access::output(var), &node};
  if (node.role == graph::Node::Role::input) operation.op = "input";
  if (node.role == graph::Node::Role::constant) operation.op = "constant";
  if (!node.is_leaf()) operation.op = node.stops_gradient ? "detach" : node.op->name;
  return operation;
}

}  // namespace gradine
