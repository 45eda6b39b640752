// Address ranges that will be needed soon. The GEMM prefetches them while it multiplies, so that a
// task does not wait for its data and then leave the memory idle.
#pragma once

#include <array>
#include <span>

#include "core/cache.h"

namespace gradine {

class PrefetchQueue {
 public:
  /// Adds to the list, unless it is full.
  template <class T>
  void add(const T* first, Index count) {
    const auto begin = reinterpret_cast<std::uintptr_t>(first);
    const Index bytes = count * Index{sizeof(T)};
    if (bytes == 0) return;
    if (count_ > 0 && ranges_[count_ - 1].end == begin) {
      ranges_[count_ - 1].end += bytes;
    } else if (count_ < ranges_.size()) {
      ranges_[count_++] = {begin, begin + bytes};
    }
    bytes_ += bytes;
  }

  template <class T>
  void add_rows(const T* first, Index rows, Index stride, Index count) {
    if (stride == count) return add(first, rows * count);
    for (Index row = 0; row < rows; ++row) add(first + row * stride, count);
  }

  /// The bytes to prefetch at each step, so that `runs` microkernel calls of `steps` steps empty
  /// the queue. A call prefetches from one range only, so up to one call is lost for each range. A
  /// microkernel may prefetch only at every other step, which bounds this by half a cache line.
  Index pace(Index runs, Index steps) const {
    const Index useful = std::max(runs - static_cast<Index>(count_), ceil_div(runs, 2));
    return std::min(ceil_div(bytes_, std::max<Index>(useful * steps, 1)), kCacheLine / 2);
  }

  /// The address of the next `bytes` to prefetch. Once the queue is empty, it repeats the last.
  std::uintptr_t take(Index bytes) {
    if (next_ == count_) return last_;
    AddressRange& range = ranges_[next_];
    last_ = range.begin;
    range.begin += bytes;
    if (range.begin >= range.end) ++next_;
    return last_;
  }

 private:
  struct AddressRange {
    std::uintptr_t begin;
    std::uintptr_t end;
  };

  std::array<AddressRange, 512> ranges_;
  std::size_t count_ = 0;
  std::size_t next_ = 0;
  Index bytes_ = 0;
  std::uintptr_t last_ = reinterpret_cast<std::uintptr_t>(this);
};

}  // namespace gradine
