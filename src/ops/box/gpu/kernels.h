// The overlap of boxes on a GPU. The inputs and outputs are those of `boxes::Maps`.
#pragma once

#include "gpu/kernels/map.h"
#include "ops/box/formula.h"

namespace gradine::gpu {

template <class T>
struct BoxOverlap : MapFunction<T, 8, 1> {
  boxes::Formula<T> formula;

  GRADINE_DEVICE std::array<T, 1> operator()(const std::array<T, 8>& inputs) const;
};

template <class T>
struct BoxOverlapGradients : MapFunction<T, 9, 2> {
  boxes::Formula<T> formula;

  GRADINE_DEVICE std::array<T, 2> operator()(const std::array<T, 9>& inputs) const;
};

}  // namespace gradine::gpu
