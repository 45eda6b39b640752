// Finds an attention that a graph spells out, with its backward pass:
//
//     y = matmul(softmax(matmul(q·a, kᵀ·b)·c + terms...), v)
//
// The scores may also pass through `where(seen, scores, -∞)` last. Each of the factors and terms
// may be missing. Between the calls, the scores may be reshaped in
// their leading axes, as Swin's windows are for their mask.
#pragma once

#include "compiler/ir.h"

namespace gradine::graph {

struct AttentionPattern {
  /// A value, and the shape of the scores at the call that reads it.
  struct Operand {
    ValueId id = kNoValue;
    Shape scores{};
  };
  /// The place among a call's outputs of a value that the fused call will give. Null if unwanted.
  using Slot = ValueId*;

  Operand q{};
  Operand k_transposed{};
  Operand v{};
  std::vector<Operand> terms{};
  /// The condition of a `where`, and its value for the keys that are seen.
  Operand condition{};
  bool sees_if = true;
  double scale = 1;
  /// The last call of the forward pass.
  Call* output = nullptr;

  /// The first call of the backward pass, if there is one. Its last input is dy.
  Call* backward = nullptr;
  Slot dq = nullptr;
  Slot dk_transposed = nullptr;
  /// The gradient of the softmax's input, and those of its readers that lead to neither of the
  /// above.
  Slot dscores = nullptr;
  std::vector<Call*> dscores_readers{};
};

/// The value of which `id` is a reshape in the leading axes, or else `id`.
ValueId stack_of(const Ir& ir, ValueId id);

/// The attention around this softmax, if nothing else reads its weights.
std::optional<AttentionPattern> find_attention(Ir& ir, const Uses& uses, const Call& softmax);

}  // namespace gradine::graph
