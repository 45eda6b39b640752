#pragma once

#include "runtime/reference.h"

namespace gradine::reference {

/// `grid_sample` or `ms_deform_attn`.
void sample_points(const Arrays& arrays);
void sample_points_backward(const Arrays& arrays);

}  // namespace gradine::reference
