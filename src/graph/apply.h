#pragma once

#include "graph/node.h"

namespace gradine::graph {

/// Adds a node and checks it: the body of every expression function. `operands`, `options` and
/// `requests` are as in a `Problem`. Returns the first output; see `Access::sibling` for others.
Var apply(std::string_view op, std::vector<Var> operands, std::any options = {},
          std::vector<Request> requests = {});

/// What a new node with these operands gets: its context, and the GPU that this context, the
/// operands or the outputs ask for, or else the CPU.
std::shared_ptr<const Context> context_for(const std::vector<Var>& operands);
Device device_for(const std::vector<Var>& operands, const std::vector<Request>& requests = {});

/// A new node that is `node` but for its operands and options, which must give the same specs.
Var reapply(const Node& node, std::vector<Var> operands, std::any options);

/// An output with the shape, type and layout of `var`. For `Var()`, an output that is skipped.
Request like(const Var& var);

/// One value in every element, with the shape, type and layout of `var`.
Var filled_like(const Var& var, double value);

/// An output of the same node as `var`. If it is optional, the node makes it from now on.
Var demand(const Var& var, std::size_t output);

}  // namespace gradine::graph
