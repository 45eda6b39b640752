#pragma once

#include "simd/isa.h"
#include "simd/map.h"

namespace gradine {

enum class Loss : std::uint8_t { mse, smooth_l1, binary_cross_entropy, with_logits };

template <class T>
struct LossKernels {
  /// Smooth L1 takes its beta as the first constant.
  struct Leaves {
    /// From (prediction, target).
    MapLeaf<T>* loss;
    /// From (prediction, target, dy): the gradients of the prediction and of the target.
    std::array<MapLeaf<T>*, 2> gradients;
  };

  const Leaves& operator[](Loss loss) const { return losses[static_cast<std::size_t>(loss)]; }

  std::array<Leaves, 4> losses;

  static const LossKernels& get(Isa isa);
};

}  // namespace gradine
