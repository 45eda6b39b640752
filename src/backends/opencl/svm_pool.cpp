#include "backends/opencl/svm_pool.h"

#include <algorithm>
#include <utility>

#include "core/size_class.h"

namespace gradine::gpu {
namespace {

/// As `BackEnd::allocate` promises. OpenCL's own is at most 128.
constexpr std::size_t kBlockAlignment = 256;

}  // namespace

void* SvmPool::reuse(std::size_t bytes, cl_command_queue queue) {
  const std::size_t size = size_class(bytes, kBlockAlignment);
  for (cl_command_queue last_user : {queue, cl_command_queue{}}) {
    if (const auto block = free_.extract({size, last_user})) return lend(block.mapped(), size);
  }
  return nullptr;
}

void* SvmPool::grow(std::size_t bytes) {
  const std::size_t size = size_class(bytes, kBlockAlignment);
  auto slab = std::ranges::find_if(
      slabs_, [&](const auto& each) { return each.second.cut + size <= each.second.bytes; });
  if (slab == slabs_.end()) {
    const std::size_t whole = size > kSlabBytes / 4 ? size + kBlockAlignment : kSlabBytes;
    auto* const start = static_cast<std::byte*>(clSVMAlloc(context_, CL_MEM_READ_WRITE, whole, 0));
    if (start == nullptr) return nullptr;
    const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(start) % kBlockAlignment;
    slab = slabs_.emplace(start, Slab{whole, skipped}).first;
    reserved_ += whole;
    ++version_;
  }
  return lend(slab->first + std::exchange(slab->second.cut, slab->second.cut + size), size);
}

void* SvmPool::lend(void* block, std::size_t size) {
  in_use_[block] = size;
  ++slab_of(block)->second.blocks_in_use;
  used_ += size;
  peak_ = std::max(peak_, used_);
  return block;
}

void SvmPool::deallocate(void* block, cl_command_queue queue) {
  const std::size_t size = in_use_.extract(block).mapped();
  --slab_of(block)->second.blocks_in_use;
  used_ -= size;
  free_.emplace(std::pair(size, queue), block);
}

void SvmPool::trim() {
  for (const auto& [key, block] : std::exchange(free_, {})) {
    if (slab_of(block)->second.blocks_in_use > 0)
      free_.emplace(std::pair(key.first, nullptr), block);
  }
  std::erase_if(slabs_, [&](const auto& slab) {
    if (slab.second.blocks_in_use > 0) return false;
    clSVMFree(context_, slab.first);
    reserved_ -= slab.second.bytes;
    return true;
  });
  // What cannot be freed counts as used, or each later slab would wait for another trim.
  peak_ = reserved_;
  ++version_;
}

bool SvmPool::owns(const void* memory) const {
  auto* const at = static_cast<std::byte*>(const_cast<void*>(memory));
  const auto next = slabs_.upper_bound(at);
  return next != slabs_.begin() && at < std::prev(next)->first + std::prev(next)->second.bytes;
}

void SvmPool::borrow(const void* memory) {
  borrowed_.insert(memory);
  ++version_;
}

void SvmPool::give_back(const void* memory) {
  borrowed_.extract(memory);
  ++version_;
}

std::vector<const void*> SvmPool::reachable() const {
  std::vector<const void*> all(borrowed_.begin(), borrowed_.end());
  for (const auto& slab : slabs_) all.push_back(slab.first);
  return all;
}

}  // namespace gradine::gpu
