#pragma once

#include "ops/elementwise/formula.h"
#include "runtime/reference.h"

namespace gradine::reference {

/// One element of the first output.
double apply_formula(const Formula& formula, const std::vector<double>& inputs);

/// Any operator of the family that has a formula.
void elementwise(const Arrays& arrays);

void where_backward(const Arrays& arrays);

}  // namespace gradine::reference
