#include <gradine/ops/softmax.h>

#include "graph/apply.h"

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

Var cross_entropy(const Var& logits, const Var& labels, const Var& weight,
                  const CrossEntropyOptions& options) {
  return graph::apply("cross_entropy", {logits, labels, weight}, options);
}

}  // namespace gradine
