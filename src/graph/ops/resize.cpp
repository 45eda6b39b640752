#include <gradine/ops/resize.h>

#include "graph/rule.h"

namespace gradine {

Var resize(const Var& x, const ResizeOptions& options) {
  require(!options.size.empty() || !options.scale.factors.empty(),
          "resize: neither size nor scale is given, expected one");
  return graph::apply("resize", {x}, options);
}

std::vector<graph::Rule> graph::resize_rules() {
  return {
      {"resize",
       [](Backward& b) { b.emit({0}, "resize_backward", {b.dy()}, b.options<ResizeOptions>()); }},
  };
}

}  // namespace gradine
