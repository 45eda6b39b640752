#pragma once

#include "simd/isa.h"
#include "simd/map.h"

namespace gradine {

template <class T>
struct ElementwiseKernels {
  MapLeaf<T>* add;
  MapLeaf<T>* relu;
  MapLeaf<T>* relu_backward;

  static const ElementwiseKernels& get(Isa isa);
};

}  // namespace gradine
