// What the library knows of an operator. Plans, problem strings, the checker and the graph all
// work from this description, and from nothing else.
#pragma once

#include <gradine/plan.h>

#include "runtime/options.h"

namespace gradine {

class Inference;
class Planner;
class Random;
struct Arrays;
struct Signature;

/// An input or an output.
struct Port {
  enum class Holds : std::uint8_t { reals, integers, anything };

  std::string_view name;
  Holds holds = Holds::reals;
  bool optional = false;
  /// An input to which gradients do not flow, such as a running mean. Nor do they to integers.
  bool constant = false;
  /// For an output: the input whose next value it is. It may overwrite that input, and in a
  /// graph, a training step stores it there.
  std::optional<int> advances{};
  /// For an input: the checker's generator, unless a case names another.
  std::string_view data = "normal";
};

/// An input that may be left out, or an output that may be skipped.
inline Port optional_port(std::string_view name) { return {.name = name, .optional = true}; }

using PlanFunction = std::function<void(Planner&)>;

/// One way to run an operator.
struct Implementation {
  std::string_view name;
  /// Adds the steps. It is not called if every output is empty.
  PlanFunction plan;
  /// Why it does not take the problem, or nothing if it does. Null takes every problem.
  std::string_view (*declines)(const Signature&) = nullptr;
  /// Whether to choose it for a problem that it takes, when it is not asked for by name. Null
  /// always does, as the last in a list must.
  bool (*pays)(const Signature&) = nullptr;
};

/// Calls one of two instances of a template, as `Signature::compute_type` says.
PlanFunction by_type(PlanFunction f32, PlanFunction f64);

struct Operator {
  std::string_view name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// Every member of its options struct, if it has one.
  std::vector<Option> options{};

  /// Checks the arguments and deduces the outputs.
  std::function<void(Inference&)> infer;
  /// The first that takes a problem runs it. The last takes every valid one.
  std::vector<Implementation> implementations;
  /// The definition: plain loops in float64, sharing no code with the implementations.
  std::function<void(const Arrays&)> reference;

  /// The last input may be given any number of times.
  bool variadic = false;
  /// An output may be the very tensor that an input is.
  bool in_place = false;
  /// If the one input and the one output have the same spec, they have the same values.
  bool may_be_identity = false;

  /// Mends random inputs for the checker where they must be in range or agree with each other.
  std::function<void(const Arrays&, Random&)> make_valid{};
  /// Floating-point operations, for operators that are bound by arithmetic.
  double (*flops)(const Signature&) = nullptr;
  /// Small problems that reach each implementation, without the operator's name. `gradine check`
  /// and the tests run them on every instruction set, and through finite differences.
  std::vector<std::string> examples;

  const Port& input(std::size_t position) const {
    return inputs[std::min(position, inputs.size() - 1)];
  }
};

const std::vector<Operator>& all_operators();

/// Throws `InvalidArgument` for an unknown name.
const Operator& find_operator(std::string_view name);

}  // namespace gradine
