// Cuts the result of a product into blocks, one for each task. No sum depends on these cuts, so
// they may follow the thread count.
#pragma once

#include "runtime/planner.h"

namespace gradine {

/// `count` indices from `first` on.
struct Block {
  Index first;
  Index count;
};

/// A length in blocks of whole units, which differ by one unit at most. The last may end early.
class Blocks {
 public:
  Blocks(Index length, Index longest, Index unit = 1)
      : length_(length),
        unit_(unit),
        units_(ceil_div(length, unit)),
        count_(std::max<Index>(ceil_div(units_, std::max<Index>(longest / unit, 1)), 1)) {}

  /// One block.
  explicit Blocks(Index length) : Blocks(length, length) {}

  Index count() const { return count_; }
  /// No block is longer, even when rounded up to a whole unit.
  Index longest() const { return ceil_div(units_, count_) * unit_; }
  Block operator[](Index i) const { return {start(i), start(i + 1) - start(i)}; }

  /// Cuts one block more, unless that leaves them too short to pay for their operands.
  bool refine() {
    constexpr Index kShortest = 16;
    if (units_ / (count_ + 1) * unit_ < kShortest) return false;
    ++count_;
    return true;
  }

 private:
  Index start(Index i) const { return std::min(i * units_ / count_ * unit_, length_); }

  Index length_;
  Index unit_;
  Index units_;
  Index count_;
};

/// Refines the longest of the `cuts`, again and again, until the tasks keep the threads busy for
/// nine tenths of the time. There are `others` tasks for each combination of blocks, and
/// `multiply_adds` in all.
void balance(const Planner& plan, std::vector<Blocks*> cuts, Index others, double multiply_adds);

}  // namespace gradine
