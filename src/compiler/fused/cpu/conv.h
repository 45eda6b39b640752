// Convolution with an epilogue that activates its result, or takes its batch statistics, while each
// block of it is still in the cache.
#pragma once

#include <gradine/ops/conv.h>
#include <gradine/ops/norm.h>

#include "compiler/fused/fused.h"
#include "ops/conv/shape.h"

namespace gradine::fused {

/// "conv_and" has the ports of "batch_norm" in training, but w for its scale and y before the norm.
struct ConvAndOptions : ConvOptions {
  Formula activation{};
  double momentum = BatchNormOptions().momentum;
  double epsilon = BatchNormOptions().epsilon;
};

Operator conv_operator();

namespace reference {
void conv_and(const Arrays& arrays, const ConvShape& shape);
}

}  // namespace gradine::fused
