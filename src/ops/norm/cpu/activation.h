// What a fused norm needs of the activation that follows it.
#pragma once

#include "cpu/engines/map_kernels.h"
#include "ops/norm/cpu/kernels.h"

namespace gradine::norm {

/// A function of the normalised values, or its gradient. The leaf is null if there is none.
template <class T>
struct Activation {
  MapLeaf<T>* leaf = nullptr;
  MapConstants constants{};
  /// The same function, if the norm's own leaves have it.
  Rectifier rectifier = Rectifier::none;

  bool needs_own_pass() const { return leaf != nullptr && rectifier == Rectifier::none; }

  void operator()(const std::array<const T*, 2>& inputs, T* out, Index size) const {
    leaf({inputs.data(), &out, size, constants});
  }
};

/// Takes dy back through the activation that followed the map `affines` of x. Data must be
/// channels-last.
template <class T>
struct Gate {
  const Affine<T>* affines = nullptr;
  Activation<T> gradient{};
  /// Where a gradient that needs its own pass keeps its result.
  T* result = nullptr;
};

}  // namespace gradine::norm
