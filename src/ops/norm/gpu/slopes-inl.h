// What the kernels of channels and of rows share.
#pragma once

#include "gpu/kernels/teams-inl.h"
#include "ops/norm/gpu/kernels.h"

namespace gradine::gpu {

KernelTable row_norm_kernels();

struct JoinSlopes {
  constexpr norm::Slopes operator()(norm::Slopes a, const norm::Slopes& b) const { return a += b; }
};

/// A center for moments, from `value(fifths)` at three places that are not at the edges.
template <class Value>
GRADINE_DEVICE auto center_from(const Value& value) {
  return norm::center_of(value(1), value(2), value(4));
}

template <class T>
GRADINE_DEVICE T load_or(const Reals<T>& from, Index at, std::type_identity_t<T> otherwise) {
  return from ? load(from, at) : otherwise;
}

template <class T>
GRADINE_DEVICE void store_if_wanted(const Reals<T>& to, Index at, double value) {
  if (to) store(to, at, static_cast<T>(value));
}

template <class T>
GRADINE_DEVICE T mapped(const norm::Affine<T>& affine, T x) {
  return std::fma(x - affine.center, affine.slope, affine.offset);
}

}  // namespace gradine::gpu
