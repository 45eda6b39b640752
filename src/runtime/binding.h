#pragma once

#include "runtime/signature.h"

namespace gradine {

/// Throws `InvalidArgument` unless these tensors can be those of the signature: the planned specs,
/// outputs that can be written, and no overlap but what the operator allows.
void check_binding(const Signature& signature, std::span<const Tensor> inputs,
                   std::span<const Tensor> outputs, std::span<const std::byte> scratch);

}  // namespace gradine
