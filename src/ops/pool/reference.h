#pragma once

#include "runtime/reference.h"

namespace gradine::reference {

void max_pool(const Arrays& arrays);
void max_pool_backward(const Arrays& arrays);
void max_pool_backward_saved(const Arrays& arrays);
void avg_pool(const Arrays& arrays);
void avg_pool_backward(const Arrays& arrays);

/// For the checker: makes `y` the maxima of `x`, and puts each position in its window.
void make_maxima_valid(const Arrays& arrays, Random& random);
void make_positions_valid(const Arrays& arrays, Random& random);

}  // namespace gradine::reference
