#pragma once

#include "runtime/reference.h"

namespace gradine::reference {

void matmul(const Arrays& arrays);
void matmul_backward(const Arrays& arrays);
void linear(const Arrays& arrays);
void linear_backward(const Arrays& arrays);

}  // namespace gradine::reference
