// What the library knows of an operator. Plans, problem strings, the checker, the graph and its
// compiler all work from this record, and the front ends from its public part, gradine/schema.h.
#pragma once

#include <gradine/schema.h>

#include "runtime/options.h"

namespace gradine {

class Inference;
class Planner;
class Random;
struct Arrays;
struct Signature;

/// An input that may be left out, or an output that may be skipped.
inline Port optional_port(std::string_view name) { return {.name = name, .optional = true}; }
/// An output whose shape the caller gives.
inline Port shaped_port(std::string_view name) { return {.name = name, .needs_shape = true}; }
/// A gradient that is made unless the caller skips it.
inline Port gradient_port(std::string_view name) {
  return {.name = name, .optional = true, .made_by_default = true};
}

using PlanFunction = std::function<void(Planner&)>;

/// Whether an implementation can run a problem. A reason converts to a refusal.
struct Support {
  Support() = default;
  Support(const char* reason) : why_not(reason) {}
  Support(std::string_view reason) : why_not(reason) {}

  explicit operator bool() const { return why_not.empty(); }

  std::string_view why_not;
};

inline constexpr std::string_view kSupported;

/// One way to run an operator.
struct Implementation {
  std::string_view name;
  /// Adds the steps. It is not called if every output is empty.
  PlanFunction plan;
  /// Null supports every problem.
  Support (*supports)(const Signature&) = nullptr;
  /// Whether to choose it for a problem that it supports, when it is not asked for by name. Null
  /// always does, as the last in a list must.
  bool (*is_preferred)(const Signature&) = nullptr;
  /// The spec into which it would copy its second input, for a program to do that ahead of it.
  Spec (*weights)(const Signature&) = nullptr;
};

/// Calls one of two instances of a template, as `Signature::compute_type` says.
PlanFunction by_type(PlanFunction f32, PlanFunction f64);

/// What an operator can stand for in a fusion. Those of one role have the same ports and options.
enum class FusionRole : std::uint8_t {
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
  product,
  quotient,
  /// Sums its input down to the shape of its output.
  sum_to,
  matrix_product,
  /// x·wᵀ + bias, and its gradients.
  linear,
  linear_gradient,
  softmax,
  /// A function of one input, whose backward operator takes that input and dy.
  activation,
  /// An activation whose backward operator may be given its result in place of its input.
  rectifier,
};

/// Some elements of a tensor that has no blocks. Strides and the offset count its elements.
struct Selection {
  Shape shape;
  Dims strides;
  std::int64_t offset = 0;
};

/// What planners and compiler passes may assume of an operator. They never go by its name.
struct Traits {
  /// An output may be the very tensor that an input is.
  bool in_place = false;
  /// If the one input and the one output have the same spec, they have the same values.
  bool may_be_identity = false;
  /// As `Schema::elementwise`. Its function is in the tables that a `Formula` is the key to.
  bool elementwise = false;
  /// It takes about as long as reading its inputs and writing its first output. What works in place
  /// does so without saying.
  bool is_cheap = false;
  /// Its input and its output may be on different devices.
  bool crosses_devices = false;
  FusionRole role = FusionRole::none;
  /// The layout in which the one output is the very bytes of the one input, if there is one.
  std::optional<Layout> (*view)(const Signature&) = nullptr;
  /// For a copy: the elements of the one input that, in row-major order, are the output's.
  Selection (*selects)(const Signature&) = nullptr;
  /// It reads its inputs at any strides about as fast as dense ones.
  bool reads_strided = false;
  /// The same for writing its outputs.
  bool writes_strided = false;
};

/// The members that `Schema` also has are explained there.
struct Operator {
  std::string_view name;
  std::string_view backward_of{};
  Doc doc{};
  std::string_view results{};
  std::vector<Port> inputs{};
  std::vector<Port> outputs{};
  /// Every member of its options struct, if it has one.
  std::vector<Option> options{};

  /// Checks the arguments and deduces the outputs.
  std::function<void(Inference&)> infer{};
  /// For the CPU. The first that supports a problem runs it. Unless there is a decomposition, the
  /// last supports every valid one.
  std::vector<Implementation> implementations{};
  /// The operator as calls of others, through `Planner::call`. It runs on any device, wherever none
  /// of that device's implementations does.
  PlanFunction decomposition{};
  /// The definition: plain loops in float64, sharing no code with the implementations.
  std::function<void(const Arrays&)> reference{};
  /// A `graph::Rule` can say what this cannot, and takes its place in expressions.
  std::vector<GradientCall> gradient{};

  bool variadic = false;
  Traits traits{};

  /// Mends random inputs for the checker where they must be in range or agree with each other.
  std::function<void(const Arrays&, Random&)> make_valid{};
  /// Floating-point operations, for operators that are bound by arithmetic.
  double (*flops)(const Signature&) = nullptr;
  /// Small problems that reach each implementation, without the operator's name. `gradine check`
  /// and the tests run them on every instruction set, and through finite differences.
  std::vector<std::string> examples;
  /// The family sets it. Null for a user's operator.
  const class Family* family = nullptr;

  const Port& input(std::size_t position) const {
    return inputs[std::min(position, inputs.size() - 1)];
  }
  /// Its options struct, or nothing if it has none.
  std::any default_options() const {
    return options.empty() ? std::any() : options.front().defaults();
  }
};

/// In the order of their names. This and the next make a program carry every family.
const std::vector<const Operator*>& all_operators();

/// Throws `InvalidArgument` for an unknown name.
const Operator& find_operator(std::string_view name);

}  // namespace gradine
