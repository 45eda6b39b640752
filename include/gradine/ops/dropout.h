// Dropout from a counter-based generator.
//
// The generator's state is an i64 tensor {seed, counter}. Whether an element is dropped depends on
// that state, the stream and the element's position in logical row-major order, and on nothing
// else. So the backward pass needs no mask.
#pragma once

#include <gradine/output.h>
#include <gradine/var.h>

namespace gradine {

struct GRADINE_API DropoutOptions {
  /// The chance that an element is dropped, from 0 to 1.
  double probability = 0.5;
  /// From 0 to 2³² − 1. One state gives an independent mask in each stream.
  std::int64_t stream = 0;
};

/// A new state with this seed, and a counter of 0.
GRADINE_API Tensor dropout_state(std::uint64_t seed);

namespace ops {

struct DropoutResult {
  Tensor y;
  /// `Tensor()`, unless it was asked for.
  Tensor next_state;
};

/// Multiplies each element by 0 if it is dropped, and otherwise by 1 / (1 − probability).
/// `next_state` gets {seed, counter + 1}. It may be `state` itself, and `y` may be `x`.
GRADINE_API DropoutResult dropout(const Tensor& x, const Tensor& state, const Output& y = {},
                                  const Output& next_state = {}, const DropoutOptions& options = {},
                                  const Context& context = {});
/// The gradient of `x`. `state` holds what it held before the forward pass.
GRADINE_API Tensor dropout_backward(const Tensor& dy, const Tensor& state, const Output& dx = {},
                                    const DropoutOptions& options = {},
                                    const Context& context = {});

}  // namespace ops

/// Reading this, or its gradient, leaves `state` as it is. A training step advances it.
///
/// Each use of a state draws its own mask: in place of `options.stream`, it takes the lowest stream
/// that no living use holds. A step numbers the uses in its loss from 0, in the order of building.
GRADINE_API Var dropout(const Var& x, const Var& state, const DropoutOptions& options = {});

}  // namespace gradine
