#include "core/memory.h"

#include <map>
#include <mutex>

#include "core/device.h"
#include "core/fence.h"
#include "core/size_class.h"
#include "core/text.h"
#include "platform/limits.h"
#include "platform/memory.h"
#include "platform/threads.h"

namespace gradine {
namespace {

/// Keeps large freed blocks, because the system would fault their pages in again at each use.
/// What is kept and what is in use together stay within twice the most that was ever in use, and
/// within `memory_limit`.
class CachingAllocator final : public Allocator {
 public:
  /// Never destroyed, since tensors with static lifetime may outlive any destructor.
  static CachingAllocator& instance() {
    static auto* const allocator = new CachingAllocator;
    return *allocator;
  }

  void* allocate(std::size_t bytes) override {
    const std::size_t size = size_class(bytes, kAlignment);
    void* const memory = size < kSmallestKept ? take_new(size) : take(size);
    if (memory == nullptr) return nullptr;
    fence_off(memory, size);
    open_fence(memory, bytes);
    return memory;
  }

  void deallocate(void* memory, std::size_t bytes) noexcept override {
    std::size_t size = size_class(bytes, kAlignment);
    if (size < kSmallestKept) {
      platform::free_aligned(memory);
      return;
    }
    const std::lock_guard lock(mutex_);
    if (const auto block = oversized_.extract(memory)) size = block.mapped();
    used_ -= size;
    fence_off(memory, size);
    try {
      kept_.emplace(size, memory);
      kept_bytes_ += size;
    } catch (const std::bad_alloc&) {
      platform::free_aligned(memory);
    }
  }

  void release() {
    const std::lock_guard lock(mutex_);
    trim(0);
    peak_ = used_;
  }

 private:
  static constexpr std::size_t kSmallestKept = std::size_t{64} << 10;

  CachingAllocator() {
    platform::lock_across_forks([] { instance().mutex_.lock(); },
                                [] { instance().mutex_.unlock(); });
  }

  void* take(std::size_t size) {
    const std::lock_guard lock(mutex_);
    // Without blocks that are somewhat too large, each size that is used in turn would keep its
    // own.
    if (const auto block = kept_.lower_bound(size);
        block != kept_.end() && block->first > size && block->first < 2 * size) {
      oversized_.emplace(block->second, block->first);
      size = block->first;
    }
    void* memory = take_kept(size);
    if (memory == nullptr) {
      const std::size_t in_use = used_ + size;
      const std::size_t limit = platform::memory_limit_for(static_cast<double>(in_use));
      if (in_use > limit) return nullptr;
      trim(std::min(2 * std::max(peak_, in_use), limit) - in_use);
      memory = take_new(size);
    }
    if (memory == nullptr) {
      trim(0);
      memory = take_new(size);
    }
    if (memory != nullptr) used_ += size;
    peak_ = std::max(peak_, used_);
    return memory;
  }

  static void* take_new(std::size_t size) { return platform::allocate_aligned(size, kAlignment); }

  void* take_kept(std::size_t size) {
    const auto block = kept_.extract(size);
    if (block.empty()) return nullptr;
    kept_bytes_ -= size;
    return block.mapped();
  }

  void trim(std::size_t most) {
    while (kept_bytes_ > most) platform::free_aligned(take_kept(kept_.rbegin()->first));
  }

  std::mutex mutex_;
  std::multimap<std::size_t, void*> kept_;
  /// The sizes of blocks in use that are of a larger class than was asked for.
  std::map<void*, std::size_t> oversized_;
  std::size_t kept_bytes_ = 0;
  std::size_t used_ = 0;
  std::size_t peak_ = 0;
};

std::shared_ptr<std::byte> allocate_on_stream(Index bytes, Device device, gpu::Stream stream) {
  gpu::BackEnd& back_end = gpu::back_end(device);
  auto* const memory = static_cast<std::byte*>(back_end.allocate(bytes, stream));
  require<OutOfMemory>(memory != nullptr, "out of memory: could not allocate {} bytes on the GPU",
                       bytes);
  return {memory, [&back_end, stream](std::byte* block) { back_end.deallocate(block, stream); }};
}

}  // namespace

std::shared_ptr<std::byte> allocate(Index bytes, const Context& context, Device device) {
  if (bytes == 0) return nullptr;
  const std::shared_ptr<Allocator> owner = context.device == device ? context.allocator : nullptr;
  if (!owner && is_gpu(device)) return allocate_on_stream(bytes, device, context.stream);
  Allocator& source = owner ? *owner : CachingAllocator::instance();
  auto* const memory = static_cast<std::byte*>(source.allocate(bytes));
  require<OutOfMemory>(memory != nullptr, "out of memory: could not allocate {} bytes", bytes);
  std::shared_ptr<std::byte> block(
      memory, [&source, owner, bytes](std::byte* own) { source.deallocate(own, bytes); });
  if (!is_gpu(device)) return block;
  return {gpu::borrowed(device, memory, std::move(block)), memory};
}

void release_cached_memory() {
  CachingAllocator::instance().release();
  for (const Device device : kAllDevices) {
    if (gpu::BackEnd* const back_end = gpu::loaded_back_end(device)) back_end->trim();
  }
}

void require_back_end(Device device) {
  if (is_gpu(device)) gpu::back_end(device);
}

}  // namespace gradine
