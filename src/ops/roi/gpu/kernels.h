// The region operators on a GPU.
//
// A first kernel computes each bin's geometry once, for all channels. The others run their lanes
// along the channels, which the planner puts last. The image's gradient is gathered: a warp owns a
// pixel or a tile, finds the bins that touch it, and adds their terms in the order of the boxes. So
// it needs no floating-point atomics.
#pragma once

#include "gpu/kernels/kernel.h"
#include "gpu/kernels/sum.h"
#include "ops/roi/bins.h"

namespace gradine::gpu {

/// The pixels from the first to the last, both included. The default holds none.
struct alignas(16) Rectangle {
  std::int32_t top = INT32_MAX;
  std::int32_t bottom = -1;
  std::int32_t left = INT32_MAX;
  std::int32_t right = -1;
};

/// A bin along one axis.
template <class T>
struct BinLine {
  roi::Samples<T, std::int32_t> samples;
  /// The samples that count, numbered from the lowest position; or the whole pixels.
  std::int32_t begin;
  std::int32_t end;
  /// The derivative of the positions in the offset.
  T lever;
};

template <class T>
struct TracedBin {
  BinLine<T> down;
  BinLine<T> across;
  /// What its sum is divided by, unless that is 0.
  T count;
  /// -1 for a bad box, whose lines are empty.
  std::int32_t image;
};

/// The problem's sizes, and where its tensors' elements lie. y and its like are [R, PH, PW, D];
/// x and dx are [N, groups, H, W, D]. Bins are numbered as [R, classes, PH, PW].
struct RoiGrid {
  roi::Pooling pooling;
  Divisor bins = pooling.bins();
  Divisor bins_across = pooling.across.bins;
  Divisor bins_down = pooling.down.bins;
  Divisor classes = pooling.classes;
  Divisor groups = pooling.groups();
  Divisor groups_across = pooling.across.groups;
  Divisor groups_down = pooling.down.groups;
  Index class_channels = pooling.channels / pooling.classes;

  constexpr Index all_bins() const { return pooling.boxes * pooling.classes * pooling.bins(); }
};

/// What bins are traced from.
template <class T>
struct Boxes {
  const T* rois;
  const T* offsets;
  /// In `offsets`: from one box to the next, and from one of its values to the next.
  Index box_step;
  Index value_step;
  Fault bad_image;
  Fault bad_corners;
};

/// A thread for each bin.
template <class T>
struct TraceBins {
  RoiGrid grid;
  Boxes<T> boxes;
  TracedBin<T>* bins;
  /// Null unless the image's gradient needs them.
  Rectangle* rectangles;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// A thread for each bin and float4 of channels.
template <class T>
struct PoolBins {
  RoiGrid grid;
  Divisor float4s;
  const TracedBin<T>* bins;
  Reals<T> x;
  Reals<T> y;
  Reals<T> count;
  std::int32_t* argmax;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// For one channel a class and one bin a group, where a bin reads a few floats of a plane of its
/// own. A block holds one plane of channels-first x in shared memory, and a thread traces and pools
/// that plane's bin of a box. y, `count` and the offsets have the boxes last.
template <class T>
struct PoolPlanes {
  static constexpr int kPixels = (32 << 10) / sizeof(T);
  using Shared = std::array<T, kPixels>;

  RoiGrid grid;
  Boxes<T> boxes;
  Reals<T> x;
  Reals<T> y;
  Reals<T> count;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& plane) const;
};

/// A warp for each bin: its rectangle is that around the positions which `argmax` names.
struct BoundMaxima {
  RoiGrid grid;
  const std::int32_t* argmax;
  Rectangle* rectangles;
  Fault bad_argmax;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// Where a warp looks for boxes.
struct BoxIndex {
  /// [R, classes, PH, PW]
  Rectangle* bins;
  /// [classes, groups, R]: around each box's bins of one group.
  Rectangle* boxes;
  /// [R]
  std::int32_t* images;
  /// [N, 2], initially zero. For each image, the number of rows of rois from its first box to the
  /// end, and from the start to its last box. Boxes mostly come sorted by image, so few boxes of
  /// other images lie between the two.
  Index* reaches;
};

/// A thread for each class, group and box.
template <class T>
struct IndexBoxes {
  RoiGrid grid;
  const TracedBin<T>* bins;
  BoxIndex index;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// One of a box's bins, as [PH, PW]. The default is none.
struct alignas(8) BoxBin {
  std::int32_t box = -1;
  std::uint32_t bin = 0;
};

/// The bins that a warp has found and not yet taken.
using BinQueue = std::array<BoxBin, 2 * std::size_t{kLanes}>;

/// What the image's gradient is gathered from.
template <class T>
struct PooledGradient {
  RoiGrid grid;
  const TracedBin<T>* bins;
  BoxIndex index;
  Reals<T> dy;
  Reals<T> count;
  const std::int32_t* argmax;
};

/// For many channels a class. A warp for each pixel, group, class and `kChannels` channels.
template <class T>
struct GatherPixelGradients {
  /// Finding a pixel's bins costs as much as adding this many channels.
  static constexpr int kFloat4s = 2;
  static constexpr Index kChannels = Index{kFloat4s} * kFloat4Size * kLanes;
  /// Finding and adding bound it, and not memory.
  static constexpr int kRegisters = 80;
  using WarpShared = BinQueue;

  PooledGradient<T> pooled;
  Divisor chunks;
  Divisor width;
  Divisor height;
  Reals<T> dx;

  GRADINE_DEVICE void operator()(const Thread& thread, WarpShared& queue) const;
};

/// For few channels a class, as in position-sensitive pooling. A warp for each tile of pixels,
/// group, class and float4 of channels. Its lanes run along the pairs of a bin and a pixel that the
/// bin touches, and add to the tile in shared memory. dx is channels-first, [N, D, groups, H, W].
template <class T>
struct GatherTileGradients {
  /// The compensated sums of a tile. The tiles and queues of a block then take 44 of its 48 KB.
  static constexpr int kSums = 2560 / sizeof(T);
  struct WarpShared {
    BinQueue queue;
    std::array<Sum<T>, kSums> sums;
  };

  PooledGradient<T> pooled;
  Divisor float4s;
  /// The extents of a tile, and the tiles of a plane.
  Divisor columns;
  int rows;
  Divisor tiles_across;
  Divisor tiles_down;
  Reals<T> dx;

  GRADINE_DEVICE void operator()(const Thread& thread, WarpShared& memory) const;
};

/// What each bin adds to its two offsets' gradients, as [bins, 2]. 2 to the power `lane_bits` lanes
/// share a bin.
template <class T>
struct BinOffsetGradients {
  /// Arithmetic bounds it: each channel has four corners, and several sums.
  static constexpr int kRegisters = 128;

  RoiGrid grid;
  int lane_bits;
  const TracedBin<T>* bins;
  Reals<T> x;
  Reals<T> dy;
  Reals<T> count;
  T* terms;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// A thread for each offset: the sum over the bins of its part.
template <class T>
struct SumOffsetGradients {
  RoiGrid grid;
  const T* terms;
  Reals<T> doffsets;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
