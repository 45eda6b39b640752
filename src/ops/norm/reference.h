#pragma once

#include "runtime/reference.h"

namespace gradine::norm::reference {

void batch(const Arrays& arrays);
void batch_backward(const Arrays& arrays);
void group(const Arrays& arrays);
void group_backward(const Arrays& arrays);
void layer(const Arrays& arrays);
void layer_backward(const Arrays& arrays);
void rms(const Arrays& arrays);
void rms_backward(const Arrays& arrays);
void local_response(const Arrays& arrays);
void local_response_backward(const Arrays& arrays);

}  // namespace gradine::norm::reference
