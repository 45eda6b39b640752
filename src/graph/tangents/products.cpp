// A product is linear in each factor, so its tangent is a sum of products with one factor replaced.
#include "graph/tangent.h"

namespace gradine::graph {
namespace {

Var product_tangent(const Tangent& t, std::string_view a, std::string_view b) {
  const auto product = [&](const Var& left, const Var& right) {
    return left && right ? t.forward({left, right}) : Var();
  };
  return plus(product(t.along(a), t.operand(b)), product(t.operand(a), t.along(b)));
}

Var binary_product_tangent(const Tangent& t) { return product_tangent(t, "a", "b"); }

Var conv_tangent(const Tangent& t) {
  return plus(product_tangent(t, "x", "w"), per_channel(t.along("bias"), t.dy()));
}

Var linear_layer_tangent(const Tangent& t) {
  return plus(product_tangent(t, "x", "w"), t.along("bias"));
}

}  // namespace

std::vector<TangentRule> product_tangents() {
  return {
      {"mul_backward", binary_product_tangent},
      {"matmul_backward", binary_product_tangent},
      {"linear_backward", linear_layer_tangent},
      {"conv_backward_data", conv_tangent},
      {"conv_backward_weights", conv_tangent},
      {"conv_transpose_backward_data", conv_tangent},
      {"conv_transpose_backward_weights", conv_tangent},
  };
}

}  // namespace gradine::graph
