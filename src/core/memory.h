#pragma once

#include <gradine/context.h>

#include "core/index.h"

namespace gradine {

/// Memory from the context's allocator, given back when the last copy of the pointer goes.
/// Null for 0 bytes. Throws `OutOfMemory`.
std::shared_ptr<std::byte> allocate(Index bytes, const Context& context);

/// Throws `Unsupported` unless this build has a back end for the device.
void require_back_end(Device device);

}  // namespace gradine
