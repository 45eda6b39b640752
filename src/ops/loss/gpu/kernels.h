// The elementwise losses on a GPU.
#pragma once

#include "gpu/kernels/map.h"
#include "ops/loss/kind.h"

namespace gradine::gpu {

/// From (prediction, target).
template <class T>
struct SquaredError : MapFunction<T, 2, 1> {
  /// The norm of all gradients is a squared error for each, in f64. So this is also apart from the
  /// logarithms, which a device without f64 cannot stand in for.
  static constexpr bool kBatches = std::is_same_v<T, double>;

  constexpr std::array<T, 1> operator()(const std::array<T, 2>& inputs) const {
    return {(inputs[0] - inputs[1]) * (inputs[0] - inputs[1])};
  }
};

/// The same for the other losses.
template <class T>
struct LossTerm : MapFunction<T, 2, 1> {
  Loss loss;
  T beta;

  GRADINE_DEVICE std::array<T, 1> operator()(const std::array<T, 2>& inputs) const;
};

/// From (prediction, target, dy), the gradients of the first two.
template <class T>
struct LossSlopes : MapFunction<T, 3, 2> {
  Loss loss;
  T beta;
  T divisor;

  GRADINE_DEVICE std::array<T, 2> operator()(const std::array<T, 3>& inputs) const;
};

/// The options of the focal loss.
template <class T>
struct Focus {
  T gamma;
  T weight_of_0;
  T weight_of_1;
};

/// The same two for the focal loss.
template <class T>
struct FocalTerm : MapFunction<T, 2, 1> {
  Focus<T> focus;

  GRADINE_DEVICE std::array<T, 1> operator()(const std::array<T, 2>& inputs) const;
};

template <class T>
struct FocalSlopes : MapFunction<T, 3, 2> {
  Focus<T> focus;
  T divisor;

  GRADINE_DEVICE std::array<T, 2> operator()(const std::array<T, 3>& inputs) const;
};

/// A thread for each float4 of a dense tensor.
template <class T>
struct CheckProbabilities {
  Reals<T> values;
  Index count;
  Fault bad_value;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
