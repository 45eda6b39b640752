#include "runtime/operator.h"

#include "runtime/planner.h"
#include "runtime/registry.h"

namespace gradine {

PlanFunction by_type(PlanFunction f32, PlanFunction f64) {
  return [f32 = std::move(f32), f64 = std::move(f64)](Planner& plan) {
    (plan.signature().compute_type() == DType::f64 ? f64 : f32)(plan);
  };
}

const std::vector<const Operator*>& all_operators() {
  // Never destroyed, like the operators.
  static const auto* const operators = [] {
    auto* const all = new std::vector<const Operator*>;
    for (const Family* const family : kFamilies) {
      for (const Operator& op : family->operators()) all->push_back(&op);
    }
    std::ranges::sort(*all, {}, &Operator::name);
    return all;
  }();
  return *operators;
}

const Operator& find_operator(std::string_view name) {
  const std::vector<const Operator*>& all = all_operators();
  const auto found = std::ranges::lower_bound(all, name, {}, &Operator::name);
  if (found != all.end() && (*found)->name == name) return **found;
  const std::vector<Operator>& fused = kFusedFamily.operators();
  const auto other = std::ranges::find(fused, name, &Operator::name);
  require(other != fused.end(), "there is no operator '{}'; `gradine info` lists them", name);
  return *other;
}

}  // namespace gradine
