// The norms that subtract no mean: RMS norm and local response normalisation.
#pragma once

#include "runtime/operator.h"

namespace gradine::norm {

std::vector<Operator> rms_operators();
std::vector<Operator> local_response_operators();

}  // namespace gradine::norm
