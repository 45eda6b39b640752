// The memory and the queue of a GPU that is not there.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "stream.h"

namespace gradine::gpu::host_run {

inline constexpr std::size_t kAlignment = 256;

/// Memory that faults when the host touches it, outside of work. It starts as NaN, and becomes
/// that again when it is freed, unless it is large and the stream is dry. Null if none is left.
void* allocate(std::size_t bytes, const Stream* stream);
void deallocate(void* memory, const Stream* stream);
std::span<const std::byte> device_memory();
bool is_device_memory(const void* memory);

/// Work is put off until the host waits for it, or for later work. Returns its number.
std::uint64_t enqueue(std::function<void()> work);
/// The same for a kernel or a library's call, which the stream counts if it is not null.
void enqueue_kernel(Stream* stream, std::function<void()> work, bool is_first_grid = true);
/// True if any work was still to do.
bool finish(std::uint64_t number);

/// While this lives, it gets this thread's work in the queue's place.
struct Capture {
  Capture();
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  static bool is_active();

  std::vector<std::function<void()>> work;
  int kernels = 0;
};

}  // namespace gradine::gpu::host_run
