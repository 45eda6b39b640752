#include "graph/rule.h"

namespace gradine {

/// Steps change state, so they are no expressions and have no gradients.
std::vector<graph::Rule> graph::optimizer_rules() { return {}; }

}  // namespace gradine
