#include "device.h"

#include <sys/mman.h>

#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <system_error>

namespace gradine::gpu::host_run {
namespace {

constexpr std::size_t kCapacity = std::size_t{32} << 30;
constexpr std::size_t kHugePage = 2 << 20;
/// Bounds the memory of a loop that never waits.
constexpr std::size_t kMostQueued = 4096;

/// Huge pages, since changing rights takes time for each page.
std::byte* reserve() {
  std::size_t room = kCapacity + 2 * kHugePage;
  void* memory = mmap(nullptr, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  madvise(memory, room, MADV_HUGEPAGE);
  return static_cast<std::byte*>(std::align(kHugePage, kCapacity, memory, room));
}

struct Gpu {
  static Gpu& instance() {
    static auto* const gpu = new Gpu;
    return *gpu;
  }

  void protect(int rights) const {
    if (mprotect(memory, (used / kHugePage + 1) * kHugePage, rights) == 0) return;
    throw std::system_error(errno, std::generic_category(), "host run: mprotect");
  }

  std::recursive_mutex mutex;
  std::byte* memory = reserve();
  std::size_t used = 0;
  std::map<void*, std::size_t> sizes;
  std::multimap<std::size_t, void*> freed;

  std::deque<std::function<void()>> queue;
  std::uint64_t finished = 0;
};

thread_local Capture* active_capture = nullptr;

void poison(void* memory, std::size_t bytes, const Stream* stream) {
  if (stream != nullptr && stream->is_dry && bytes > kHugePage) return;
  Gpu::instance().queue.emplace_back([=] { std::memset(memory, 0xff, bytes); });
}

}  // namespace

Capture::Capture() { active_capture = this; }
Capture::~Capture() { active_capture = nullptr; }
bool Capture::is_active() { return active_capture != nullptr; }

void* allocate(std::size_t bytes, const Stream* stream) {
  Gpu& gpu = Gpu::instance();
  const std::lock_guard lock(gpu.mutex);
  const std::size_t size = (bytes + kAlignment - 1) / kAlignment * kAlignment;
  const auto fit = gpu.freed.lower_bound(size);
  if (fit != gpu.freed.end() && fit->first <= 2 * size) return gpu.freed.extract(fit).mapped();
  if (size > kCapacity - gpu.used) return nullptr;
  void* const memory = gpu.memory + gpu.used;
  gpu.used += gpu.sizes[memory] = size;
  poison(memory, size, stream);
  return memory;
}

void deallocate(void* memory, const Stream* stream) {
  Gpu& gpu = Gpu::instance();
  const std::lock_guard lock(gpu.mutex);
  poison(memory, gpu.sizes.at(memory), stream);
  gpu.freed.emplace(gpu.sizes.at(memory), memory);
}

std::span<const std::byte> device_memory() { return {Gpu::instance().memory, kCapacity}; }

bool is_device_memory(const void* memory) {
  const std::byte* const begin = Gpu::instance().memory;
  return std::less_equal<>()(begin, memory) && std::less<>()(memory, begin + kCapacity);
}

std::uint64_t enqueue(std::function<void()> work) {
  Gpu& gpu = Gpu::instance();
  const std::lock_guard lock(gpu.mutex);
  if (gpu.queue.size() >= kMostQueued) finish(gpu.finished + gpu.queue.size());
  if (work && active_capture != nullptr) {
    active_capture->work.push_back(std::move(work));
  } else if (work) {
    gpu.queue.push_back(std::move(work));
  }
  return gpu.finished + gpu.queue.size();
}

void enqueue_kernel(Stream* stream, std::function<void()> work, bool is_first_grid) {
  if (is_first_grid && active_capture != nullptr) {
    ++active_capture->kernels;
  } else if (is_first_grid && stream != nullptr) {
    ++stream->kernels;
    ++stream->submissions;
  }
  if (stream == nullptr || !stream->is_dry) enqueue(std::move(work));
}

bool finish(std::uint64_t number) {
  Gpu& gpu = Gpu::instance();
  const std::lock_guard lock(gpu.mutex);
  if (gpu.finished >= number) return false;
  gpu.protect(PROT_READ | PROT_WRITE);
  while (gpu.finished < number) {
    const std::function<void()> work = std::move(gpu.queue.front());
    gpu.queue.pop_front();
    ++gpu.finished;
    work();
  }
  gpu.protect(PROT_NONE);
  return true;
}

}  // namespace gradine::gpu::host_run
