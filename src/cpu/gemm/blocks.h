// Cuts the result of a product into blocks, one for each task. No sum depends on these cuts, so
// they may follow the thread count.
#pragma once

#include "runtime/planner.h"

namespace gradine {

/// Tasks that a large problem is cut into at least, if its shape allows.
inline constexpr Index kEnoughTasks = 64;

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

  Index length() const { return length_; }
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

/// The beginning and the end of one of `shares` even parts of `count` items.
inline std::pair<Index, Index> share_of(Index count, Index share, Index shares) {
  return {share * count / shares, (share + 1) * count / shares};
}

/// Calls `body(begin, end, worker)` on ranges that cover `count` items of `multiply_adds` each.
template <class Body>
void parallel_products(const Context& context, Index count, Index multiply_adds, const Body& body) {
  const Index size = even_part(count, 8 * kTaskElements / std::max<Index>(multiply_adds, 1));
  parallel_for(context, ceil_div(count, size), [&](Index task, int worker) {
    body(task * size, std::min(count, (task + 1) * size), worker);
  });
}

/// Refines the longest of the `cuts`, again and again, until the tasks keep the threads busy for
/// nine tenths of the time. There are `others` tasks for each combination of blocks, and
/// `multiply_adds` in all.
inline void balance(const Planner& plan, std::vector<Blocks*> cuts, Index others,
                    double multiply_adds) {
  constexpr double kWorthAThread = 16 * kTaskElements;
  const auto threads =
      static_cast<Index>(std::clamp<double>(multiply_adds / kWorthAThread, 1, plan.threads()));
  const auto is_balanced = [&] {
    Index tasks = others;
    for (const Blocks* cut : cuts) tasks *= cut->count();
    return 10 * tasks >= 9 * round_up(tasks, threads);
  };
  while (!is_balanced()) {
    std::ranges::sort(cuts, std::greater(), &Blocks::longest);
    if (std::ranges::none_of(cuts, &Blocks::refine)) break;
  }
}

}  // namespace gradine
