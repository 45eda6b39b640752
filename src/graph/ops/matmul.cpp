#include <gradine/ops/matmul.h>

#include "graph/apply.h"

namespace gradine {

Var matmul(const Var& a, const Var& b) { return graph::apply("matmul", {a, b}); }

Var linear(const Var& x, const Var& w, const Var& bias) {
  return graph::apply("linear", {x, w, bias});
}

}  // namespace gradine
