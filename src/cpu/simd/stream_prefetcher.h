// Prefetches the block that a kernel will come to next, while it works on the present one.
//
// The processor's own prefetcher runs a fixed way ahead of each rising run of addresses, so a core
// reads half as much again from four distant runs as from one, and loses track where a kernel goes
// back and forth. This gives it such runs, whatever the order of the kernel's own loads.
#pragma once

#include "core/cache.h"

namespace gradine {

/// `rows` runs of `count` elements that lie `stride` apart, from offset `first` in a tensor.
struct Runs {
  Index first = 0;
  Index count = 0;
  Index rows = 1;
  Index stride = 0;
};

template <class T>
class StreamPrefetcher {
 public:
  static constexpr Index kMostRuns = 4;

  /// It takes `steps` calls of `next` to fetch the runs. Of many, only the first are fetched.
  StreamPrefetcher(const Runs& runs, Index steps) : next_(runs.first), due_(runs.first) {
    const Runs cut = as_streams(runs);
    const Index streams = cut.rows > 2 ? kMostRuns : cut.rows;
    share_ = ceil_div(cut.count, std::max<Index>(steps, 1));
    near_ = streams == kMostRuns ? cut.stride : kLine;
    far_ = streams == 2 ? cut.stride : 2 * near_;
    turn_ = kMostRuns / streams * kLine;
  }

  /// Fetches a step's share of each tensor. The offsets may lie outside them. Of elements that are
  /// smaller than `T`, each line is asked for more than once.
  template <class... Elements>
  [[gnu::always_inline]] void next(const Elements*... tensors) {
    static_assert(((sizeof(Elements) <= sizeof(T)) && ...));
    for (due_ += share_; next_ < due_; next_ += turn_) (fetch_lines(tensors + next_), ...);
  }

 private:
  static constexpr Index kLine = kCacheLine / sizeof(T);
  /// The prefetcher needs a page or two to get going.
  static constexpr Index kShortestStream = (6 << 10) / sizeof(T);

  static Runs as_streams(const Runs& runs) {
    if (runs.rows > 1 && runs.stride != runs.count) return runs;
    const Index all = runs.rows * runs.count;
    const Index parts = all >= 4 * kShortestStream ? 4 : all >= 2 * kShortestStream ? 2 : 1;
    return {runs.first, all / parts, parts, all / parts};
  }

  template <class Element>
  [[gnu::always_inline]] void fetch_lines(const Element* first) const {
    prefetch(first);
    prefetch(first + near_);
    prefetch(first + far_);
    prefetch(first + far_ + near_);
  }

  /// In the first stream: the next line, how far the steps so far should have come, and their
  /// share.
  Index next_;
  Index due_;
  Index share_;
  /// A turn takes four lines: one of four streams, two of two, or four of one.
  Index near_;
  Index far_;
  Index turn_;
};

}  // namespace gradine
