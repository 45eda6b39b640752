// The gradient of a maximum, which ties share.
#pragma once

#include "gpu/kernels/map.h"

namespace gradine::gpu {

/// From x and the maximum: 1 where they are equal.
template <class T>
struct IsTie : MapFunction<T, 2, 1> {
  constexpr std::array<T, 1> operator()(const std::array<T, 2>& in) const {
    return {static_cast<T>(in[0] == in[1])};
  }
};

/// From x, the maximum, dy and the number of ties.
template <class T>
struct TieShare : MapFunction<T, 4, 1> {
  constexpr std::array<T, 1> operator()(const std::array<T, 4>& in) const {
    return {static_cast<T>(in[0] == in[1]) * in[2] / in[3]};
  }
};

}  // namespace gradine::gpu
