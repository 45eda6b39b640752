#pragma once

#include <gradine/plan.h>

namespace gradine {

/// Plans, makes the outputs that were not given, and runs: the body of every function in
/// `gradine::ops`. Returns a tensor for each of the operator's outputs.
std::vector<Tensor> call(std::string_view op, std::span<const Tensor> inputs,
                         std::vector<Output> outputs, std::any options, const Context& context);

inline std::vector<Tensor> call(std::string_view op, std::initializer_list<Tensor> inputs,
                                std::vector<Output> outputs, std::any options,
                                const Context& context) {
  return call(op, std::span(inputs), std::move(outputs), std::move(options), context);
}

}  // namespace gradine
