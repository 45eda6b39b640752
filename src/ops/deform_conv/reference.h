#pragma once

#include "runtime/reference.h"

namespace gradine::reference {

void deform_conv2d(const Arrays& arrays);
void deform_conv2d_backward(const Arrays& arrays);

}  // namespace gradine::reference
