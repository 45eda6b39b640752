#pragma once

#include "ops/conv/shape.h"
#include "runtime/reference.h"

namespace gradine::reference {

/// Each adds its result to its last argument.
void conv_forward(const ConvShape& shape, const Array& x, const Array& w, const Array& y);
void conv_backward_data(const ConvShape& shape, const Array& dy, const Array& w, const Array& dx);
void conv_backward_weights(const ConvShape& shape, const Array& x, const Array& dy,
                           const Array& dw);

/// These do nothing for a bias, or a gradient, that is left out.
void add_bias(const Array& bias, const Array& y);
void bias_gradient(const Array& dy, const Array& dbias);

}  // namespace gradine::reference
