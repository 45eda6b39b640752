#pragma once

#include "ops/conv/shape.h"
#include "runtime/reference.h"

namespace gradine::reference {

/// Any of the six operators.
void convolution(const Arrays& arrays);

/// The parts of the forward pass. Each adds to y, and the bias may be left out.
void conv_forward(const ConvShape& shape, const Array& x, const Array& w, const Array& y);
void add_bias(const Array& bias, const Array& y);

}  // namespace gradine::reference
