#pragma once

#include "gpu/kernels/map.h"

namespace gradine::gpu {

/// x + bias, for the results of a vendor's GEMM or convolution.
template <class T>
struct AddBias : MapFunction<T, 2, 1> {
  GRADINE_DEVICE std::array<T, 1> operator()(const std::array<T, 2>& inputs) const {
    return {inputs[0] + inputs[1]};
  }
};

}  // namespace gradine::gpu
