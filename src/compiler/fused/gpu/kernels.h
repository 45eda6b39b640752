// The fused kernels on a GPU.
#pragma once

#include "ops/elementwise/gpu/kernels.h"
#include "ops/norm/gpu/kernels.h"

namespace gradine::gpu {

class Strand;

/// Some stages of a chain. Their values stay in registers, which bounds the number of inputs.
template <class T>
struct ChainLinks : MapFunction<T, 3, 1> {
  static constexpr int kMostStages = 16;
  /// Among a stage's operands: the result of the stage before, and one that it does not have.
  static constexpr int kPrevious = -1;
  static constexpr int kNone = -2;

  struct Stage {
    KeyedFormula<T> formula{};
    /// Only `where` has three.
    std::array<int, 3> operands{kNone, kNone, kNone};
  };

  int count = 0;
  std::array<Stage, kMostStages> stages{};

  GRADINE_DEVICE Float4<T> operator()(const std::array<Float4<T>, 3>& inputs) const;
};

/// A batch norm whose statistics are known. Its scale and bias may be left out.
template <class T>
struct KnownNorm {
  Reals<T> scale;
  Reals<T> bias;
  Reals<T> mean;
  Reals<T> inverse;

  /// Returns the function from a float4 of x to its normalised values. Both passes use it, so they
  /// agree on which side of a kink an element falls.
  GRADINE_DEVICE auto for_strand(const Strand& strand) const;
};

/// y = activation(norm(x) + addend). Either of the two may be left out.
template <class T>
struct NormalizeAndActivate {
  ChannelSweep sweep;
  KnownNorm<T> norm;
  bool activates;
  KeyedFormula<T> activation;
  Reals<T> x;
  Reals<T> addend;
  Reals<T> y;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// The gate of a norm's backward kernels: the gradient of the activation that follows the norm.
template <class T>
struct ActivationGate {
  KnownNorm<T> norm;
  KeyedFormula<T> gradient;

  GRADINE_DEVICE auto for_strand(const Strand& strand) const;
};

}  // namespace gradine::gpu
