#pragma once

#include <gradine/check.h>

#include "runtime/reference.h"

namespace gradine::check {

/// Fills the inputs with the case's `draw`-th random values, valid and rounded to their types.
void sample_inputs(const Case& what, Index draw, const Arrays& arrays);

/// The same as tensors of the signature's specs, but in host memory.
std::vector<Tensor> sample_tensors(const Case& what, const Signature& signature);

/// Throws `OutOfMemory` unless the process may have the problem's values in f64, and `copies` of
/// its tensors.
void require_memory(const Signature& signature, int copies);

/// Throws `InvalidArgument` if every output is skipped, which leaves nothing to check or to time.
void require_outputs(const Signature& signature);

}  // namespace gradine::check
