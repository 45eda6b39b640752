// A look into expressions, for code that translates or rewrites them.
#pragma once

#include <gradine/output.h>
#include <gradine/var.h>

#include <any>

namespace gradine {

/// What makes an expression.
struct Operation {
  /// A function in `gradine::ops`, or for a leaf "input", "constant" or "parameter". `cast`,
  /// `to_layout` and `with_gradient` are "reorder", `detach` is "detach", and a `CustomOperator` is
  /// "custom:" and its name.
  std::string_view op;
  /// That function's inputs, in its order. Those that were left out are `Var()`.
  std::vector<Var> operands;
  /// Its options struct, if it has one.
  std::any options;
  /// Which of its outputs the expression is.
  std::size_t output = 0;
  /// The same for all outputs of one operation, and for no other operation that is alive.
  const void* id = nullptr;
};

/// Computes nothing. Throws `InvalidArgument` for `Var()`. The operations of which a function or a
/// gradient is built may change between versions.
GRADINE_API Operation operation_of(const Var& var);

/// The reverse: the expression of one of `info().operators`, by its name. The operands and the
/// options are as in a `Problem`. Returns the operator's outputs, but for the optional ones.
GRADINE_API std::vector<Var> make_expression(std::string_view op, std::vector<Var> operands,
                                             std::any options = {});
/// A kernel call as an expression, backward ones included. `outputs` is as in a `Problem`, but
/// holds no tensors. Returns every output, with `Var()` for those that are skipped. A shape that is
/// given here does not follow a resize.
GRADINE_API std::vector<Var> make_expression(std::string_view op, std::vector<Var> operands,
                                             std::any options, const std::vector<Output>& outputs);

}  // namespace gradine
