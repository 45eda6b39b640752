// What a local case measures the error of each element against.
#pragma once

#include "runtime/reference.h"

namespace gradine::check {

/// Whether a product may round its factors in blocks that share a scale.
inline bool may_scale(Precision precision) {
  return precision != Precision::high && precision != Precision::normal;
}

/// For each output of a sum of products, a value for each element: the sum of the magnitudes of its
/// terms. Where it `may_scale`, it is the product of the L2 norms of their factors, or 0 where that
/// sum is.
std::vector<std::vector<double>> error_scales(const Arrays& given);

}  // namespace gradine::check
