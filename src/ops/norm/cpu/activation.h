// What a fused norm needs of the activation that follows it.
#pragma once

#include "cpu/engines/map_kernels.h"
#include "ops/norm/cpu/kernels.h"

namespace gradine::norm {

/// A function of the normalised values, or its gradient. The microkernel is null if there is none.
template <class T>
struct Activation {
  MapKernel<T>* microkernel = nullptr;
  MapConstants constants{};
  /// The same function, if the norm's own microkernels have it.
  Rectifier rectifier = Rectifier::none;

  bool needs_own_pass() const { return microkernel != nullptr && rectifier == Rectifier::none; }

  void operator()(const std::array<const T*, 2>& inputs, T* out, Index size) const {
    microkernel({inputs.data(), &out, size, constants});
  }
};

/// Takes dy back through the activation that followed the map `affines` of x. Data must be
/// channels-last.
template <class T>
struct Gate {
  const Affine<T>* affines = nullptr;
  Activation<T> gradient{};
  /// Where the activation's gradient is kept, if it is no rectifier and so needs a pass of its own.
  T* result = nullptr;
};

}  // namespace gradine::norm
