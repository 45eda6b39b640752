// How the lines of a softmax are cut into blocks.
#pragma once

#include "core/geometry.h"
#include "ops/common/along_axis.h"
#include "ops/softmax/cpu/kernels.h"
#include "runtime/planner.h"

namespace gradine::softmaxes {

/// Lines that a kernel takes at once, and where they begin among the elements and among all lines.
struct Block {
  Lines lines;
  Index offset;
  Index first;
};

/// A tensor as [outer, size, inner] in memory, where `size` is the extent of the softmax's axis.
class Geometry {
 public:
  Geometry(const Spec& x, int axis)
      : axis_(axis), order_(order_for(x, axis)), along_(x.shape(), order_, axis) {}

  /// The layout that the kernels work in.
  Layout layout() const { return Layout::ordered(order_); }

  /// That of a tensor with an element a line, which lacks the axis.
  Layout line_layout() const { return without_axis(order_, axis_); }

  template <class Visit>
  void for_blocks(const Run& run, const Visit& visit) const {
    const Index size = along_.extent;
    const Index inner = along_.inner;
    // Contiguous lines are one long strip. Lines that lie side by side make a strip an outer index.
    const Index strips = inner == 1 ? 1 : along_.outer;
    const Index length = inner == 1 ? along_.outer : inner;
    const Index fitting =
        inner == 1 ? kCachedAlong / size : std::max(kCachedAcross / size, kFewLines);
    const Index width = even_part(length, std::min(fitting, Lines::kMost));
    const Index across = ceil_div(length, width);
    parallel_ranges(
        run.context(), strips * across, width * size * kCost, [&](Index begin, Index end) {
          for (Index i = begin; i < end; ++i) {
            const Index strip = i / across;
            const Index line = i % across * width;
            const Lines lines{std::min(width, length - line), size, inner};
            visit(
                Block{lines, strip * length * size + lines.offset(line, 0), strip * length + line});
          }
        });
  }

 private:
  /// The elements of a block, which its second and third pass find in L1 or in L2.
  static constexpr Index kCachedAlong = 1 << 11;
  static constexpr Index kCachedAcross = 1 << 15;
  /// Shorter runs than these waste their vectors.
  static constexpr Index kFewElements = 16;
  static constexpr Index kFewLines = 32;
  /// The time of an element, in those of a copy.
  static constexpr Index kCost = 2;

  /// The order of `x`, unless its runs are short. Then the axis moves to the end that makes them
  /// long, since a transposition costs less than vectors that are mostly empty.
  static Dims order_for(const Spec& x, int axis) {
    const Dims order = memory_order(x);
    const auto [outer, size, inner] = AlongAxis(x.shape(), order, axis);
    if ((inner == 1 ? size : inner) >= kFewElements) return order;
    const auto place = static_cast<int>(inverse(order)[axis]);
    const Dims others = joined(part_of(order, 0, place), part_of(order, place + 1));
    return size >= kFewElements ? joined(others, {axis}) : joined({axis}, others);
  }

  int axis_;
  Dims order_;
  AlongAxis along_;
};

}  // namespace gradine::softmaxes
