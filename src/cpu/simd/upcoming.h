// Memory that will be needed soon. The GEMM fetches it while it multiplies, so that a task does
// not wait for its data and then leave the memory idle.
#pragma once

#include <array>
#include <span>

#include "core/cache.h"

namespace gradine {

class Upcoming {
 public:
  /// Adds to the list, unless it is full.
  template <class T>
  void add(const T* first, Index count) {
    const auto begin = reinterpret_cast<std::uintptr_t>(first);
    const Index bytes = count * Index{sizeof(T)};
    if (bytes == 0) return;
    if (count_ > 0 && stretches_[count_ - 1].end == begin) {
      stretches_[count_ - 1].end += bytes;
    } else if (count_ < stretches_.size()) {
      stretches_[count_++] = {begin, begin + bytes};
    }
    bytes_ += bytes;
  }

  template <class T>
  void add_rows(const T* first, Index rows, Index stride, Index count) {
    if (stride == count) return add(first, rows * count);
    for (Index row = 0; row < rows; ++row) add(first + row * stride, count);
  }

  /// The bytes to advance at each step of `runs` runs. A run stays in one stretch, so each stretch
  /// wastes a part of its last. A run may fetch only at every other step.
  Index pace(Index runs, Index steps) const {
    const Index useful = std::max(runs - static_cast<Index>(count_), ceil_div(runs, 2));
    return std::min(ceil_div(bytes_, std::max<Index>(useful * steps, 1)), kCacheLine / 2);
  }

  /// The address at which the next run of `bytes` begins. At the end, it repeats the last.
  std::uintptr_t take(Index bytes) {
    if (next_ == count_) return last_;
    Stretch& stretch = stretches_[next_];
    last_ = stretch.begin;
    stretch.begin += bytes;
    if (stretch.begin >= stretch.end) ++next_;
    return last_;
  }

 private:
  struct Stretch {
    std::uintptr_t begin;
    std::uintptr_t end;
  };

  std::array<Stretch, 512> stretches_;
  std::size_t count_ = 0;
  std::size_t next_ = 0;
  Index bytes_ = 0;
  std::uintptr_t last_ = reinterpret_cast<std::uintptr_t>(this);
};

}  // namespace gradine
