// From the arguments of each of the six operators to the one problem that they share.
#pragma once

#include "ops/roi/ports.h"

namespace gradine::roi {

/// Checks an operator's options, and says what it does with them.
using Describe = Pooling (*)(const Signature&);

Pooling roi_align_pooling(const Signature& call);
Pooling roi_pool_pooling(const Signature& call);
Pooling ps_roi_align_pooling(const Signature& call);
Pooling ps_roi_pool_pooling(const Signature& call);
Pooling deform_roi_pool_pooling(const Signature& call);
Pooling deform_ps_roi_pool_pooling(const Signature& call);

/// Checks the shapes too. `image` is that of x, or of dx where there is no x.
Pooling checked_pooling(const Signature& call, Describe describe, const Shape& image);

}  // namespace gradine::roi
