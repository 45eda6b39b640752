#include <gradine/ops/deform_conv.h>

#include "graph/rule.h"

namespace gradine {

Var deform_conv2d(const Var& x, const Var& offsets, const Var& mask, const Var& w, const Var& bias,
                  const DeformConvOptions& options) {
  return graph::apply("deform_conv2d", {x, offsets, mask, w, bias}, options);
}

std::vector<graph::Rule> graph::deform_conv_rules() {
  return {{"deform_conv2d", [](Backward& b) {
             b.emit({0, 1, 2, 3, 4}, "deform_conv2d_backward",
                    {b.input(0), b.input(1), b.input(2), b.input(3), b.dy()},
                    b.options<DeformConvOptions>());
           }}};
}

}  // namespace gradine
