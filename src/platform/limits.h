// How much of the machine this process may use.
#pragma once

#include <cstdint>

namespace gradine::platform {

/// The machine's memory and swap, or the least that one of the process's control groups allows.
/// Linux grants more than this, and then kills the process that uses it, so check first.
std::int64_t memory_limit();

/// The same from a cache, which is refreshed only if it holds less than `wanted` bytes.
std::int64_t memory_limit_for(double wanted);

/// What `ulimit -v` and `ulimit -d` allow, which may be infinite.
double address_space_limit();

/// What a new thread's stack takes of that.
double thread_stack_bytes();

/// The CPU quota of the process's control groups in cores, rounded up, or the largest `int`.
int cpu_quota();

/// The cores in this thread's affinity mask, or that quota if it is less. The quota is read once.
int core_limit();

}  // namespace gradine::platform
