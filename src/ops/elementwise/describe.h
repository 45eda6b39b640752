// Makes the records of the elementwise operators, which differ in little but their names.
#pragma once

#include "runtime/signature.h"

namespace gradine::elementwise {

/// The options of an operator, which its backward operator shares. A `Formula` says how they reach
/// the kernels.
struct Settings {
  std::vector<Option> options{};
  /// Values for an example.
  std::string_view example{};
  /// Null if any values will do.
  void (*check)(const Signature&) = nullptr;
};

/// What a function takes, and what it then gives.
enum class Types : std::uint8_t {
  reals,
  /// Also integers, which give integers. A boolean needs a number beside it.
  numbers,
  /// The same, and booleans alone give booleans.
  numbers_or_booleans,
  /// Anything, and it gives floats.
  quotient,
  /// Anything, and it gives booleans.
  predicate,
};

/// From x to y.
struct Unary {
  std::string_view name;
  Doc doc;
  Types types = Types::reals;
  /// A call with a `backward_doc` is to an operator that is made along with this one. With no call,
  /// the gradient is 0.
  GradientCall gradient{};
  /// The calls that finish the gradient.
  std::vector<GradientCall> then{};
  std::string_view backward_doc{};
  Settings settings{};
  FusionRole role = FusionRole::none;
  /// The checker's data for x, and for y where the backward operator takes that.
  std::string_view x = "normal";
  std::string_view y = "normal";
};

/// From a and b, which broadcast, to y.
struct Binary {
  std::string_view name;
  Doc doc;
  Types types = Types::numbers;
  /// As in `Unary`.
  std::vector<GradientCall> gradient{};
  std::string_view backward_doc{};
  FusionRole role = FusionRole::none;
  /// The checker's data.
  std::string_view a = "normal";
  std::string_view b = "normal";
};

/// These add the forward operator, and the backward one if it has its own.
void add_operators(const Unary& function, std::vector<Operator>& operators);
void add_operators(const Binary& function, std::vector<Operator>& operators);
void add_prelu(std::vector<Operator>& operators);
void add_where(std::vector<Operator>& operators);

/// Adds the operators of gradine/ops/logic.h.
void add_logic(std::vector<Operator>& operators);

}  // namespace gradine::elementwise
