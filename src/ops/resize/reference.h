#pragma once

#include "runtime/reference.h"

namespace gradine::reference {

void resize(const Arrays& arrays);
void resize_backward(const Arrays& arrays);

}  // namespace gradine::reference
