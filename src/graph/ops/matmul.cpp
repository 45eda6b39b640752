#include <gradine/ops/matmul.h>

#include "graph/rule.h"

namespace gradine {

Var matmul(const Var& a, const Var& b) { return graph::apply("matmul", {a, b}); }

Var linear(const Var& x, const Var& w, const Var& bias) {
  return graph::apply("linear", {x, w, bias});
}

std::vector<graph::Rule> graph::matmul_rules() {
  return {
      {"matmul",
       [](Backward& b) { b.emit({0, 1}, "matmul_backward", {b.input(0), b.input(1), b.dy()}); }},
      {"linear",
       [](Backward& b) { b.emit({0, 1, 2}, "linear_backward", {b.input(0), b.input(1), b.dy()}); }},
  };
}

}  // namespace gradine
