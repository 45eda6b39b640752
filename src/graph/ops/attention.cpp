#include <gradine/ops/attention.h>

#include "graph/apply.h"

namespace gradine {

Var scaled_dot_product_attention(const Var& q, const Var& k, const Var& v, const Var& mask,
                                 const AttentionOptions& options) {
  return graph::apply("scaled_dot_product_attention", {q, k, v, mask}, options);
}

}  // namespace gradine
