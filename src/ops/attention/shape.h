// The checked sizes of an attention, and its mask as every plan takes it.
#pragma once

#include "runtime/planner.h"

namespace gradine::attention {

/// The positions of the inputs, and of their gradients among the backward operator's outputs.
enum Ports : std::uint8_t { kQ, kK, kV, kMask, kDy };

struct Sizes {
  /// Throws `InvalidArgument` unless q, k, v, the mask and the options agree.
  explicit Sizes(const Signature& call);

  /// The shape of a matrix for each head.
  Shape stack(Index rows, Index columns) const { return joined(batch, {rows, columns}); }
  /// If so, all results are zero or empty.
  bool is_empty() const { return stack(queries, keys).product() == 0; }

  /// The leading axes, whose elements are the heads of all examples.
  Shape batch;
  Index queries;
  Index keys;
  /// The features of a query or a key, and of a value.
  Index key_size;
  Index value_size;
  double scale;
  bool is_causal;
};

/// The mask as terms to add, in `dtype` and row-major. It is no larger than the caller's memory.
Buffer additive_mask(Planner& plan, DType dtype);

/// A buffer without axes.
Buffer number(Planner& plan, double value, DType dtype);

}  // namespace gradine::attention
