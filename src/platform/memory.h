// Memory from the system.
#pragma once

#include <cstddef>

namespace gradine::platform {

/// Null if there is none. `alignment` is a power of two, and at least that of a pointer. Large
/// blocks ask for huge pages, which spare kernels most of their TLB misses.
void* allocate_aligned(std::size_t bytes, std::size_t alignment);
void free_aligned(void* memory);

}  // namespace gradine::platform
