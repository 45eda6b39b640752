#pragma once

#include "runtime/reference.h"

namespace gradine::reference {

void einsum(const Arrays& arrays);
void einsum_backward(const Arrays& arrays);

}  // namespace gradine::reference
