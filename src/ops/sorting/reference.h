#pragma once

#include "core/random.h"
#include "runtime/reference.h"

namespace gradine::reference {

void argmax(const Arrays& arrays);
void argmin(const Arrays& arrays);
/// `sort`, `argsort` and `topk`.
void rank(const Arrays& arrays);
/// The gradients of `sort` and `topk`.
void unsort(const Arrays& arrays);

/// Gives a gradient's problem indices that are in range.
void draw_ranks(const Arrays& arrays, Random& random);

}  // namespace gradine::reference
