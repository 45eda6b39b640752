#include <gradine/ops/einsum.h>

#include "graph/rule.h"

namespace gradine {
namespace {

void einsum_gradients(graph::Backward& backward) {
  std::vector<Var> operands{backward.dy()};
  for (std::size_t i = 0; i < backward.input_count(); ++i) operands.push_back(backward.input(i));
  const std::string& equation = backward.options<EinsumOptions>().equation;
  for (std::size_t i = 0; i < backward.input_count(); ++i) {
    backward.emit({i}, "einsum_backward", operands,
                  EinsumBackwardOptions{equation, static_cast<std::int64_t>(i)});
  }
}

}  // namespace

Var einsum(std::string_view equation, const std::vector<Var>& xs) {
  return graph::apply("einsum", xs, EinsumOptions{std::string(equation)});
}

std::vector<graph::Rule> graph::einsum_rules() { return {{"einsum", einsum_gradients}}; }

}  // namespace gradine
