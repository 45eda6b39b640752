// What an elementwise problem computes, as the key to the tables of kernels and of references.
#pragma once

#include <gradine/ops/elementwise.h>

#include "cpu/engines/map_kernels.h"
#include "runtime/signature.h"

namespace gradine {

struct Formula {
  /// The operator's name, unless an option picks another function.
  std::string name;
  /// The function's arguments after the inputs.
  MapConstants constants{};
};

/// True for an operator with one output, to which its inputs broadcast as they are.
bool is_formula(const Operator& op);

inline Formula formula_of(const Signature& call) {
  const std::string name(call.op->name);
  if (const auto* const leaky = std::any_cast<LeakyReluOptions>(&call.any_options)) {
    return {name, {leaky->slope}};
  }
  if (const auto* const clip = std::any_cast<ClipOptions>(&call.any_options)) {
    return {name, {clip->min, clip->max}};
  }
  const auto* const gelu = std::any_cast<GeluOptions>(&call.any_options);
  return {gelu != nullptr && gelu->form == GeluForm::tanh ? "tanh_" + name : name};
}

/// An f64 number beside narrower tensors does not make the arithmetic f64.
inline bool computes_in_f64(const Signature& call) {
  const auto is_wide = [](const Spec& spec) { return spec.dtype() == DType::f64; };
  const auto has_axes = [](const Spec& spec) { return spec.rank() > 0; };
  const bool all_numbers = std::ranges::none_of(call.inputs, has_axes);
  return std::ranges::any_of(call.outputs, is_wide) ||
         std::ranges::any_of(call.inputs, [&](const Spec& spec) {
           return is_wide(spec) && (all_numbers || has_axes(spec));
         });
}

/// The shape at which the slopes of PReLU broadcast along axis 1 of `x`.
inline Shape aligned_slopes(const Shape& x, Index slopes) {
  if (x.size() < 2) return {};
  return joined({slopes}, Dims::filled(x.size() - 2, 1));
}

}  // namespace gradine
