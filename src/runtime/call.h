#pragma once

#include <gradine/plan.h>

#include "runtime/family.h"

namespace gradine {

/// As `Plan`'s constructor, for an operator that has been found.
Plan plan_of(const Operator& op, const Problem& problem, const Context& context,
             std::string_view implementation);

/// Plans, makes the outputs that were not given, and runs: the body of every function in
/// `gradine::ops`. Returns a tensor for each of the operator's outputs.
std::vector<Tensor> call(const Family& family, std::string_view op, std::span<const Tensor> inputs,
                         std::vector<Output> outputs, std::any options, const Context& context);

inline std::vector<Tensor> call(const Family& family, std::string_view op,
                                std::initializer_list<Tensor> inputs, std::vector<Output> outputs,
                                std::any options, const Context& context) {
  return call(family, op, std::span(inputs), std::move(outputs), std::move(options), context);
}

}  // namespace gradine
