// Each serves both forms of indices.
#pragma once

#include "core/random.h"
#include "runtime/reference.h"

namespace gradine::reference {

void gather_indexed(const Arrays& arrays);
void gather_indexed_backward(const Arrays& arrays);
void scatter_indexed(const Arrays& arrays);
void scatter_indexed_backward(const Arrays& arrays);

/// Gives a problem indices that are in range, some of them negative.
void draw_tuples(const Arrays& arrays, Random& random);

}  // namespace gradine::reference
