#pragma once

#include "runtime/reference.h"

namespace gradine::softmaxes::reference {

void softmax(const Arrays& arrays);
void softmax_backward(const Arrays& arrays);
void log_softmax(const Arrays& arrays);
void log_softmax_backward(const Arrays& arrays);
void cross_entropy(const Arrays& arrays);
void cross_entropy_backward(const Arrays& arrays);

}  // namespace gradine::softmaxes::reference
