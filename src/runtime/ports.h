// An operator's tensors by name, for code that serves operators with different ports.
#pragma once

#include "runtime/planner.h"

namespace gradine {

/// The position of the port of this name.
inline std::optional<std::size_t> find_port(const std::vector<Port>& ports, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found == ports.end()) return {};
  return found - ports.begin();
}

/// The input of this name, row-major in `dtype`, or `Buffer()`.
inline Buffer row_major_input(Planner& plan, std::string_view name, DType dtype) {
  const auto port = find_port(plan.signature().op->inputs, name);
  return port ? plan.input(*port, dtype) : Buffer();
}

}  // namespace gradine
