// Keeps nodes' specs and values up to date.
#pragma once

#include "graph/node.h"

namespace gradine::graph {

/// These record that a node changed from outside. They are all that invalidation takes.
void mark_written(Node& node);
void mark_resized(Node& node);

/// What a node asks for, where `specs` gives those of the expressions that it refers to.
Problem problem_of(const Node& node, const std::function<Spec(const Var&)>& specs);

/// Deduces the specs of a node whose operands' specs are up to date.
void infer(Node& node);

const Spec& current_spec(const Var& var);
/// Computes what is out of date, and nothing else.
const Tensor& current_value(const Var& var);

}  // namespace gradine::graph
