#pragma once

#include "runtime/reference.h"

namespace gradine::reference {

void scaled_attention(const Arrays& arrays);
void scaled_attention_backward(const Arrays& arrays);

}  // namespace gradine::reference
