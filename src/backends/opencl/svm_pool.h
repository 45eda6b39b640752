// Device memory, as coarse-grained shared virtual memory.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "backends/opencl/api.h"

namespace gradine::gpu {

/// Our kernels find their pointers inside their arguments, so a driver must be told of every
/// allocation that they might reach. Small blocks are cut from slabs to keep that list short.
///
/// It takes no lock of its own.
class SvmPool {
 public:
  explicit SvmPool(cl_context context) : context_(context) {}

  /// A block that this queue, or all queues, are done with; or null.
  void* reuse(std::size_t bytes, cl_command_queue queue);
  /// New memory, or null.
  void* grow(std::size_t bytes);
  /// The queue may still be working on it.
  void deallocate(void* block, cl_command_queue queue);

  /// True if it holds twice as much as was ever in use.
  bool is_bloated() const { return reserved_ > 2 * (peak_ + kSlabBytes); }
  /// Frees the slabs that hold nothing. All queues must have finished.
  void trim();

  bool owns(const void* memory) const;
  /// Memory of the caller's, for as long as kernels may reach it.
  void borrow(const void* memory);
  void give_back(const void* memory);

  /// A pointer into each allocation. The version goes up whenever they change.
  std::vector<const void*> reachable() const;
  std::uint64_t version() const { return version_; }

 private:
  static constexpr std::size_t kSlabBytes = 32 << 20;

  struct Slab {
    std::size_t bytes;
    /// What has been cut from its start, and how many of those blocks are in use.
    std::size_t cut;
    int blocks_in_use = 0;
  };
  using Slabs = std::map<std::byte*, Slab>;

  Slabs::iterator slab_of(void* block) {
    return std::prev(slabs_.upper_bound(static_cast<std::byte*>(block)));
  }
  void* lend(void* block, std::size_t size);

  cl_context context_;
  Slabs slabs_;
  /// By size and by the queue that last used them, which is null once it has finished.
  std::multimap<std::pair<std::size_t, cl_command_queue>, void*> free_;
  std::map<void*, std::size_t> in_use_;
  std::multiset<const void*> borrowed_;
  std::size_t used_ = 0;
  std::size_t peak_ = 0;
  std::size_t reserved_ = 0;
  std::uint64_t version_ = 1;
};

}  // namespace gradine::gpu
