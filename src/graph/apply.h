#pragma once

#include "graph/node.h"

namespace gradine::graph {

/// Adds a node and checks it: the body of every expression function. `operands`, `options` and
/// `requests` are as in a `Problem`. Returns the first output; see `Access::sibling` for others.
Var apply(std::string_view op, std::vector<Var> operands, std::any options = {},
          std::vector<Request> requests = {});

/// An output with the shape, type and layout of `var`. For `Var()`, an output that is skipped.
Request like(const Var& var);

/// An output of the same node as `var`. If it is optional, the node makes it from now on.
Var demand(const Var& var, std::size_t output);

}  // namespace gradine::graph
