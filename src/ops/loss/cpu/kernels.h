#pragma once

#include "cpu/engines/map_kernels.h"
#include "ops/loss/kind.h"
#include "runtime/isa.h"

namespace gradine {

template <class T>
struct LossKernels {
  /// Smooth L1 takes its beta as the first constant. The focal loss takes gamma, and the
  /// weights of targets of 0 and of 1.
  struct Leaves {
    /// From (prediction, target).
    MapKernel<T>* loss;
    /// From (prediction, target, dy): the gradients of the prediction and of the target.
    std::array<MapKernel<T>*, 2> gradients;
  };

  const Leaves& operator[](Loss loss) const { return losses[static_cast<std::size_t>(loss)]; }

  std::array<Leaves, 5> losses;

  static const LossKernels& get(Isa isa);
};

}  // namespace gradine
