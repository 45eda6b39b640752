// Which device a problem is on.
#pragma once

#include "runtime/signature.h"

namespace gradine {

/// Where the problem runs: on a GPU if any of its tensors is on one.
Device device_of(const Signature& signature);

/// Throws `InvalidArgument` if the tensors are on several devices, which only a copy allows.
void check_placement(const Signature& signature);

/// If the context is for a GPU and no tensor is on one, the problem with all of them there.
Problem placed(Problem problem, const Context& context);

}  // namespace gradine
