// What a fused norm needs of the activation that follows it.
#pragma once

#include "ops/norm/moments.h"
#include "simd/map.h"

namespace gradine::norm {

/// A function of the normalised values, or its gradient. The leaf is null if there is none.
template <class T>
struct Activation {
  MapLeaf<T>* leaf = nullptr;
  MapConstants constants{};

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
};

}  // namespace gradine::norm
