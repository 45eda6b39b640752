#include "graph/rule.h"

namespace gradine::graph {

void Backward::emit(std::initializer_list<std::size_t> inputs, std::string_view op,
                    std::vector<Var> operands, std::any options) {
  if (std::ranges::none_of(inputs, [&](std::size_t i) { return needs(i); })) return;
  std::vector<Request> requests;
  for (const std::size_t i : inputs) requests.push_back(like(needs(i) ? input(i) : Var()));
  const Var first = apply(op, std::move(operands), std::move(options), std::move(requests));
  for (std::size_t output = 0; const std::size_t i : inputs) {
    if (needs(i)) set_[i] = Access::sibling(first, output);
    ++output;
  }
}

const Rule* find_rule(std::string_view op) {
  static const std::vector<Rule> rules = [] {
    std::vector<Rule> all;
#define GRADINE_FAMILY(family) std::ranges::move(family##_rules(), std::back_inserter(all));
#include "ops/families.def"
#undef GRADINE_FAMILY
    return all;
  }();
  const auto found = std::ranges::find(rules, op, &Rule::op);
  return found == rules.end() ? nullptr : &*found;
}

}  // namespace gradine::graph
