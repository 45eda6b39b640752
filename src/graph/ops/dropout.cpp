#include <gradine/ops/dropout.h>

#include "graph/backward_operator.h"

namespace gradine {

Var dropout(const Var& x, const Var& state, const DropoutOptions& options) {
  return graph::apply("dropout", {x, state}, options, {Output(), make()});
}

std::vector<graph::Rule> graph::dropout_rules() {
  return {{"dropout", [](Backward& b) { emit_backward(b, {0}, {b.dy(), b.input(1)}); }}};
}

}  // namespace gradine
