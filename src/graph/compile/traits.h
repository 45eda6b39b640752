// What passes need to know of an operator, beyond its description.
#pragma once

#include "ops/signature.h"

namespace gradine::graph {

struct Traits {
  /// The layout in which the one output is the very bytes of the one input, if there is one.
  std::optional<Layout> (*view)(const Signature&) = nullptr;
  /// It takes about as long as reading its inputs and writing its first output.
  bool is_cheap = false;
  /// Its inputs are data, weights [O, ...] and a bias [O], and its output's channels are linear in
  /// the weights and the bias.
  bool has_filters = false;
};

Traits traits_of(const Operator& op);

}  // namespace gradine::graph
