// How a warp finds the bins that touch a part of the image.
#pragma once

#include "ops/roi/gpu/bins-inl.h"

namespace gradine::gpu {

constexpr Rectangle common_part(const Rectangle& a, const Rectangle& b) {
  return {std::max(a.top, b.top), std::min(a.bottom, b.bottom), std::max(a.left, b.left),
          std::min(a.right, b.right)};
}

constexpr bool meet(const Rectangle& a, const Rectangle& b) {
  const Rectangle both = common_part(a, b);
  return both.top <= both.bottom && both.left <= both.right;
}

/// The bins that read one group's channels, as `roi::bins_of_group` has them.
struct GroupBins {
  constexpr GroupBins(const RoiGrid& grid, Index group) {
    const auto first_of = [](const Divisor& groups, const Divisor& bins, Index number) {
      return static_cast<std::uint32_t>(
          groups.quotient(number * bins.value() + groups.value() - 1));
    };
    const Index across = grid.groups_across.peel(group);
    top = first_of(grid.groups_down, grid.bins_down, group);
    left = first_of(grid.groups_across, grid.bins_across, across);
    columns = first_of(grid.groups_across, grid.bins_across, across + 1) - left;
    count = (first_of(grid.groups_down, grid.bins_down, group + 1) - top) * columns;
  }

  /// The place of one of them among all of a box's bins.
  constexpr std::uint32_t at(const RoiGrid& grid, std::uint32_t number) const {
    return (top + number / columns) * static_cast<std::uint32_t>(grid.bins_across.value()) + left +
           number % columns;
  }

  std::uint32_t top = 0;
  std::uint32_t left = 0;
  std::uint32_t columns = 0;
  std::uint32_t count = 0;
};

/// The channels of one group and one class in one image.
struct ImagePlane {
  Index image;
  Index group;
  Index label;

  /// The number of a bin of this class among all bins.
  constexpr Index number_of(const RoiGrid& grid, const BoxBin& own) const {
    return (own.box * grid.classes.value() + label) * grid.bins.value() + own.bin;
  }
};

/// Gives each lane of a warp one of the bins that touch an area, 32 at a time and in the order of
/// the boxes. So the costly work on a bin has all lanes, however few bins of a box come near.
class BinFinder {
 public:
  GRADINE_DEVICE BinFinder(const Thread& thread, const RoiGrid& grid, const BoxIndex& index,
                           const ImagePlane& plane, BinQueue& queue)
      : thread_(thread),
        grid_(grid),
        index_(index),
        plane_(plane),
        queue_(queue),
        bins_(grid, plane.group),
        next_box_(static_cast<int>(grid.pooling.boxes - index.reaches[2 * plane.image])),
        end_box_(static_cast<int>(index.reaches[2 * plane.image + 1])) {}

  /// The whole warp must call these two. `area` is the same at each call. False if none is left.
  GRADINE_DEVICE bool find(const Rectangle& area) {
    while (found_ < kLanes && (near_boxes_ != 0 || next_box_ < end_box_)) {
      push(near_boxes_ == 0 ? scan_boxes(area) : scan_bins(area));
    }
    return found_ > 0;
  }

  /// The last lanes get none if fewer than 32 were left.
  GRADINE_DEVICE BoxBin take() {
    const int lane = thread_.lane();
    thread_.warp_barrier();
    const BoxBin own = lane < found_ ? queue_[lane] : BoxBin();
    if (lane + kLanes < found_) queue_[lane] = queue_[lane + kLanes];
    found_ = std::max(found_ - kLanes, 0);
    thread_.warp_barrier();
    return own;
  }

 private:
  /// Each lane tests a box. If a group has one bin of each box, that settles it.
  GRADINE_DEVICE BoxBin scan_boxes(const Rectangle& area) {
    const roi::Pooling& pooling = grid_.pooling;
    const Rectangle* const boxes =
        index_.boxes + (plane_.label * grid_.groups.value() + plane_.group) * pooling.boxes;
    const int box = std::min(next_box_ + thread_.lane(), end_box_ - 1);
    const bool is_near = meet(boxes[box], area) && index_.images[box] == plane_.image &&
                         box == next_box_ + thread_.lane();
    next_box_ += kLanes;
    if (bins_.count == 1) return {is_near ? box : -1, bins_.at(grid_, 0)};
    near_boxes_ = thread_.ballot(is_near);
    return {};
  }

  /// Each lane tests a bin of the first box that is near.
  GRADINE_DEVICE BoxBin scan_bins(const Rectangle& area) {
    const std::uint32_t number = next_bin_ + thread_.lane();
    const BoxBin own{next_box_ - kLanes + lowest_bit(near_boxes_),
                     bins_.at(grid_, number < bins_.count ? number : 0)};
    const bool touches =
        meet(index_.bins[plane_.number_of(grid_, own)], area) && number < bins_.count;
    next_bin_ += kLanes;
    if (next_bin_ >= bins_.count) {
      next_bin_ = 0;
      near_boxes_ &= near_boxes_ - 1;
    }
    return {touches ? own.box : -1, own.bin};
  }

  GRADINE_DEVICE void push(const BoxBin& own) {
    const std::uint32_t lanes = thread_.ballot(own.box >= 0);
    const int place = found_ + lanes_before(thread_, lanes);
    if (own.box >= 0) queue_[place] = own;
    found_ += count_bits(lanes);
  }

  const Thread& thread_;
  const RoiGrid& grid_;
  const BoxIndex& index_;
  const ImagePlane& plane_;
  BinQueue& queue_;
  GroupBins bins_;
  int found_ = 0;
  int next_box_;
  int end_box_;
  /// Of the 32 boxes before `next_box_`, those whose bins are still to be tested.
  std::uint32_t near_boxes_ = 0;
  std::uint32_t next_bin_ = 0;
};

KernelTable roi_gather_kernels();

}  // namespace gradine::gpu
