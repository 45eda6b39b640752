#pragma once

#include <gradine/ops/reduce.h>

#include "runtime/signature.h"

namespace gradine {

/// What a problem's options make of the shape of x.
struct ReducedAxes {
  /// Throws `InvalidArgument` for an axis that is out of range or comes twice.
  ReducedAxes(const Signature& call, const Shape& x) {
    const auto& options = call.options<ReduceOptions>();
    axes = options.axes.empty() ? identity_order(x.size()) : resolve_axes(options.axes, x.size());
    for (int axis = 0; axis < x.size(); ++axis) {
      const bool reduced = std::ranges::count(axes, axis) > 0;
      kept.push_back(reduced ? 1 : x[axis]);
      if (!reduced || options.keep_dims) result.push_back(kept.back());
      if (reduced) terms *= static_cast<double>(x[axis]);
    }
  }

  Dims axes;
  /// The shape of y with its reduced axes, and as the options ask for it.
  Shape kept;
  Shape result;
  /// The elements of x in each of y.
  double terms = 1;
};

}  // namespace gradine
