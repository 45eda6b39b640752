#pragma once

#include "runtime/reference.h"

namespace gradine::reference {

void sum(const Arrays& arrays);
void sum_backward(const Arrays& arrays);
void mean(const Arrays& arrays);
void mean_backward(const Arrays& arrays);
void max(const Arrays& arrays);
void max_backward(const Arrays& arrays);
void min(const Arrays& arrays);
void min_backward(const Arrays& arrays);
void any(const Arrays& arrays);
void all(const Arrays& arrays);
void cumsum(const Arrays& arrays);
void cumsum_backward(const Arrays& arrays);
void sum_to(const Arrays& arrays);

}  // namespace gradine::reference
