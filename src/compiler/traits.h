// What passes need to know of an operator, beyond its description.
#pragma once

#include "runtime/signature.h"

namespace gradine::graph {

/// What an operator can stand for in a fusion. Those of one part have the same ports and options.
enum class Part : std::uint8_t {
  none,
  /// Its inputs are data, weights [O, ...] and a bias [O], and its output's channels are linear in
  /// the weights and the bias.
  convolution,
  /// Normalises each channel by the statistics of a batch, or by running ones.
  norm,
  norm_gradient,
  /// A norm without its first output.
  statistics,
  sum,
  /// An activation whose gradient takes its result, which tells as much as its argument.
  rectifier,
};

struct Traits {
  /// The layout in which the one output is the very bytes of the one input, if there is one.
  std::optional<Layout> (*view)(const Signature&) = nullptr;
  /// It takes about as long as reading its inputs and writing its first output.
  bool is_cheap = false;
  Part part = Part::none;
};

Traits traits_of(const Operator& op);

}  // namespace gradine::graph
