#pragma once

#include <gradine/context.h>

#include "core/index.h"

namespace gradine {

/// Memory that is given back when the last copy of the pointer goes. The context's allocator
/// serves the context's device only. Null for 0 bytes. Throws `OutOfMemory`.
std::shared_ptr<std::byte> allocate(Index bytes, const Context& context,
                                    Device device = Device::cpu);

/// Throws `Unsupported`, saying what is missing, unless the device can be used.
void require_back_end(Device device);

}  // namespace gradine
