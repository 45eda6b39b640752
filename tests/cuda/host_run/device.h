// The memory and the queue of a GPU that is not there.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace gradine::gpu::host_run {

inline constexpr std::size_t kAlignment = 256;

/// Memory that faults when the host touches it, outside of work. It starts as NaN, and becomes
/// that again when it is freed. Null if there is none left.
void* allocate(std::size_t bytes);
void deallocate(void* memory);
bool is_device_memory(const void* memory);

/// Work is put off until the host waits for it, or for later work. Returns its number.
std::uint64_t enqueue(std::function<void()> work);
/// True if any work was still to do.
bool finish(std::uint64_t number);

}  // namespace gradine::gpu::host_run
