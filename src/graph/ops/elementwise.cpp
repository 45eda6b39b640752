#include <gradine/ops/elementwise.h>

#include "graph/rule.h"

namespace gradine {

using graph::apply;

Var operator+(const Var& a, const Var& b) { return apply("add", {a, b}); }
Var relu(const Var& x) { return apply("relu", {x}); }

std::vector<graph::Rule> graph::elementwise_rules() {
  return {
      {"add",
       [](Backward& b) {
         b.emit({0}, "sum_to", {b.dy()});
         b.emit({1}, "sum_to", {b.dy()});
       }},
      {"relu", [](Backward& b) { b.emit({0}, "relu_backward", {b.y(), b.dy()}); }},
  };
}

}  // namespace gradine
