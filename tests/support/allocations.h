#pragma once

#include <cstdint>

namespace test {

/// How often this process has called `operator new`.
std::int64_t allocations();

}  // namespace test
