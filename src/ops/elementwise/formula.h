// What an elementwise problem computes, as the key to the tables of kernels and of references.
#pragma once

#include "cpu/engines/map_kernels.h"
#include "ops/elementwise/integers.h"
#include "runtime/planner.h"

namespace gradine {

struct Formula {
  /// The operator's name. An enum option that is not at its default picks another function, and
  /// goes before that name: "tanh_gelu".
  std::string name;
  /// The function's arguments after the inputs: the operator's numeric options, in their order.
  MapConstants constants{};
};

Formula formula_of(const Operator& op, const std::any& options);

inline Formula formula_of(const Signature& call) { return formula_of(*call.op, call.any_options); }

/// The operator with `Traits::elementwise` that computes this formula, or null.
const Operator* operator_of(const Formula& formula);

/// The formula of the operator `other` with the same options, such as the backward operator's.
/// `formula` must have an operator.
Formula with_operator(const Formula& formula, std::string_view other);

/// What computes a problem whose inputs are integers, perhaps beside booleans. Nothing for other
/// problems and for functions, such as `div`, that floats compute well enough.
std::optional<elementwise::IntegerFormula> integer_formula_of(const Signature& call);

/// An f64 number beside narrower tensors does not make the arithmetic f64. But a comparison must
/// not round its inputs.
inline bool computes_in_f64(const Signature& call) {
  if (call.op->outputs[0].holds == Port::Holds::booleans) {
    return std::ranges::any_of(call.inputs, [](const Spec& spec) {
      return spec.dtype() != DType::f32 && size_of(spec.dtype()) >= 4;
    });
  }
  const auto is_wide = [](const Spec& spec) { return spec.dtype() == DType::f64; };
  const auto has_axes = [](const Spec& spec) { return spec.rank() > 0; };
  const bool all_numbers = std::ranges::none_of(call.inputs, has_axes);
  return std::ranges::any_of(call.outputs, is_wide) ||
         std::ranges::any_of(call.inputs, [&](const Spec& spec) {
           return is_wide(spec) && (all_numbers || has_axes(spec));
         });
}

/// The shape at which an input that is `Port::per_channel` broadcasts along axis 1 of `x`.
inline Shape along_channels(const Shape& x, Index values) {
  if (x.size() < 2) return {};
  return joined({values}, Dims::filled(x.size() - 2, 1));
}

/// The plan's inputs, at shapes that broadcast by NumPy's rule.
std::vector<Buffer> formula_inputs(Planner& plan);

}  // namespace gradine
