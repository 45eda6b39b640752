#include <gradine/ops/softmax.h>

#include "graph/rule.h"

namespace gradine {

Var softmax(const Var& x, const SoftmaxOptions& options) {
  return graph::apply("softmax", {x}, options);
}

Var log_softmax(const Var& x, const SoftmaxOptions& options) {
  return graph::apply("log_softmax", {x}, options);
}

Var cross_entropy(const Var& logits, const Var& labels, const CrossEntropyOptions& options) {
  return graph::apply("cross_entropy", {logits, labels}, options);
}

std::vector<graph::Rule> graph::softmax_rules() {
  return {
      {"softmax",
       [](Backward& b) {
         b.emit({0}, "softmax_backward", {b.y(), b.dy()}, b.options<SoftmaxOptions>());
       }},
      {"log_softmax",
       [](Backward& b) {
         b.emit({0}, "log_softmax_backward", {b.y(), b.dy()}, b.options<SoftmaxOptions>());
       }},
      {"cross_entropy",
       [](Backward& b) {
         b.emit({0}, "cross_entropy_backward", {b.input(0), b.input(1), b.dy()},
                b.options<CrossEntropyOptions>());
       }},
  };
}

}  // namespace gradine
