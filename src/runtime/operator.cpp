#include "runtime/operator.h"

#include "compiler/fused/fused.h"
#include "runtime/planner.h"

namespace gradine {

PlanFunction by_type(PlanFunction f32, PlanFunction f64) {
  return [f32 = std::move(f32), f64 = std::move(f64)](Planner& plan) {
    (plan.signature().compute_type() == DType::f64 ? f64 : f32)(plan);
  };
}

const std::vector<Operator>& all_operators() {
  // Never destroyed, since plans and expressions with static lifetime point into it.
  static const auto* const operators = [] {
    auto* const all = new std::vector<Operator>;
#define GRADINE_FAMILY(family) std::ranges::move(family##_operators(), std::back_inserter(*all));
#include "ops/families.def"
#undef GRADINE_FAMILY
    std::ranges::sort(*all, {}, &Operator::name);
    return all;
  }();
  return *operators;
}

const Operator& find_operator(std::string_view name) {
  const std::vector<Operator>& all = all_operators();
  const auto found = std::ranges::lower_bound(all, name, {}, &Operator::name);
  if (found != all.end() && found->name == name) return *found;
  const auto other = std::ranges::find(fused::operators(), name, &Operator::name);
  require(other != fused::operators().end(), "there is no operator '{}'; `gradine info` lists them",
          name);
  return *other;
}

}  // namespace gradine
