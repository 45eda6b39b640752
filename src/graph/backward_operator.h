// Gradient rules for an operator `f` whose backward operator is `f_backward`, with the same
// options.
#pragma once

#include "graph/rule.h"

namespace gradine::graph {

inline void emit_backward(Backward& b, std::initializer_list<std::size_t> inputs,
                          std::vector<Var> operands) {
  const Node& node = node_of(b.y());
  b.emit(inputs, text("{}_backward", node.op->name), std::move(operands), node.options);
}

/// From (x, dy) to dx.
inline void from_input(Backward& b) { emit_backward(b, {0}, {b.input(0), b.dy()}); }

/// From (y, dy) to dx.
inline void from_output(Backward& b) { emit_backward(b, {0}, {b.y(), b.dy()}); }

/// From (a, b, dy) to (da, db).
inline void from_both_inputs(Backward& b) {
  emit_backward(b, {0, 1}, {b.input(0), b.input(1), b.dy()});
}

/// From dy to dx.
inline void from_dy(Backward& b) { emit_backward(b, {0}, {b.dy()}); }

}  // namespace gradine::graph
