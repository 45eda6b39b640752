#pragma once

#include "runtime/reference.h"

namespace gradine::reference {

/// Reorder and reshape: logical row-major order stays as it is.
void copy(const Arrays& arrays);
void permute(const Arrays& arrays);
void broadcast(const Arrays& arrays);

}  // namespace gradine::reference
