// Operators that do the work of several in one pass over memory. Only the graph compiler calls
// them, so they are no part of the interface and belong to no family.
#pragma once

#include <gradine/ops/conv.h>
#include <gradine/ops/norm.h>

#include "ops/conv/shape.h"
#include "ops/elementwise/formula.h"
#include "runtime/family.h"
#include "runtime/planner.h"
#include "runtime/reference.h"

namespace gradine {

/// "relu", "clip@0,6", or "none".
template <>
struct Spelling<Formula> {
  static std::string print(const Formula& formula);
  static Formula parse(std::string_view word);
};

}  // namespace gradine

namespace gradine::fused {

/// A function of one element of each operand.
struct Stage {
  /// Among the operands, the result of the stage before.
  static constexpr Index kPrevious = -1;

  Formula formula;
  /// The numbers of the chain's inputs.
  Dims operands;
};

/// "chain": the last stage's result, from inputs that broadcast to it.
struct ChainOptions {
  std::vector<Stage> stages{};
};

/// "normalize": y = activation((x - mean)·inverse_deviation·scale + bias + addend), by channels.
/// "normalize_backward" is "batch_norm_backward" from the gradient of such a y without an addend.
/// "batch_statistics" is "batch_norm" without y.
struct NormalizeOptions {
  /// It has no name if there is none.
  Formula activation{};
  /// The statistics came from x, so gradients flow through them.
  bool training = false;
};

/// Those of both `normalize` and its gradient. The second input is the addend, or dy.
enum NormalizeInput : std::size_t { kX, kOther, kScale, kMean, kInverseDeviation, kBias };

/// "conv_and" has the ports of "batch_norm" in training, but w for its scale and y before the norm.
struct ConvAndOptions : ConvOptions {
  Formula activation{};
  double momentum = BatchNormOptions().momentum;
  double epsilon = BatchNormOptions().epsilon;
};

/// "linear_and" gives y = function(z), and on request z, which is what "linear" gives.
/// "linear_backward_and" is "linear_backward" with dx = function(saved, dy·w). Both are for f32.
struct LinearAndOptions {
  Formula function{};
};

/// True for a function whose gradient can be had from its argument.
bool is_activation(const Formula& formula);
/// True for the gradient of such a function.
bool is_gate(const Formula& formula);
Formula gradient_of(const Formula& activation);

std::vector<Operator> operators();
/// A GPU has all but those that end in "_and", since its products are its vendor's.
std::vector<gpu::Entry> gpu_entries();
Operator conv_operator();
Operator linear_operator();
Operator linear_backward_operator();

template <class T>
struct Cpu {
  static void chain(Planner& plan);
  static void normalize(Planner& plan);
  static void normalize_backward(Planner& plan);
};

namespace reference {
void chain(const Arrays& arrays);
void conv_and(const Arrays& arrays, const ConvShape& shape);
void normalize(const Arrays& arrays);
void normalize_backward(const Arrays& arrays);
}  // namespace reference

}  // namespace gradine::fused
