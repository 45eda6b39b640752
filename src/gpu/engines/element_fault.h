#pragma once

#include "gpu/engines/launch.h"
#include "gpu/kernels/element_fault.h"

namespace gradine::gpu {

/// "labels[1, 0] is 7, expected ...". Beyond four axes it names the row-major position.
inline ElementFault element_fault(const Planner& plan, std::string_view name, const Shape& shape,
                                  std::string_view expected) {
  ElementFault result;
  std::string element = text("element {{1}} of {}", name);
  if (shape.size() <= ElementFault::kMostAxes) {
    std::ranges::copy(shape, result.extents.begin());
    constexpr std::array kFields{"{1}", "{2}", "{3}", "{4}"};
    element = text("{}[{}]", name, join(std::span(kFields).first(shape.size()), ", "));
  }
  result.fault = fault(plan, text("{} is {{0}}, expected {}", element, expected));
  return result;
}

}  // namespace gradine::gpu
