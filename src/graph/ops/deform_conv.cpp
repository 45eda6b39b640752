#include <gradine/ops/deform_conv.h>

#include "graph/apply.h"

namespace gradine {

Var deform_conv2d(const Var& x, const Var& offsets, const Var& mask, const Var& w, const Var& bias,
                  const DeformConvOptions& options) {
  return graph::apply("deform_conv2d", {x, offsets, mask, w, bias}, options);
}

}  // namespace gradine
