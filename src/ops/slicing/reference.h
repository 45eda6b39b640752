#pragma once

#include "runtime/reference.h"

namespace gradine::reference {

void slice(const Arrays& arrays);
void slice_backward(const Arrays& arrays);
void concat(const Arrays& arrays);
void concat_backward(const Arrays& arrays);
void pad(const Arrays& arrays);
void pad_backward(const Arrays& arrays);
void gather(const Arrays& arrays);
void gather_backward(const Arrays& arrays);

/// For the checker: draws indices into an axis of this shape.
void draw_indices(const Arrays& arrays, const Shape& x, Random& random);

}  // namespace gradine::reference
