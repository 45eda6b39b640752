#pragma once

#include "core/index.h"
#include "runtime/isa.h"

namespace gradine::attention {

/// A row for each query of a block, and in it a column for each key.
struct Scores {
  Index rows;
  Index columns;
  /// Whole vectors, which may all be read and written.
  Index pitch;
  /// The first row sees so many columns, and each next row one more, up to all.
  Index first_seen;
};

/// The block's part of the mask or of its gradient. Null if there is none.
template <class T>
struct MaskRows {
  T* data;
  Index row_stride;
  /// 1 or 0.
  Index column_stride;
};

template <class T>
struct Kernels {
  /// Replaces each row of q·kᵀ with the softmax of scale·row + mask, or with zeros if all of it is
  /// masked.
  void (*softmax)(const Scores& scores, T scale, MaskRows<const T> mask, T* products);
  /// Replaces the gradient of those weights with that of q·kᵀ, and adds to that of the mask.
  void (*softmax_backward)(const Scores& scores, T scale, const T* weights, T* gradient,
                           MaskRows<T> dmask);

  static const Kernels& get(Isa isa);
};

}  // namespace gradine::attention
