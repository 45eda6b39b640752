#include <gradine/ops/resize.h>

#include "graph/rule.h"

namespace gradine {

Var resize(const Var& x, const ResizeOptions& options) {
  require(!options.size.empty() || !options.scale.factors.empty(),
          "resize: neither size nor scale is given, expected one");
  return graph::apply("resize", {x}, options);
}

std::vector<graph::Rule> graph::resize_rules() {
  return {{.op = "resize", .expression = [](const std::vector<Var>& in, const std::any& options) {
             return resize(in[0], std::any_cast<const ResizeOptions&>(options));
           }}};
}

}  // namespace gradine
