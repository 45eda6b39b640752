#pragma once

#include <cstdint>

namespace test {

/// How often this process has called `operator new`.
std::int64_t allocations();

/// The bytes of the heap that are in use, by anyone in the process.
std::int64_t heap_bytes();

}  // namespace test
