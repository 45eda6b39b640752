// The copy engine's usual path on a GPU: one type, plain strides and 32-bit offsets.
#pragma once

#include "gpu/kernels/kernel.h"

namespace gradine::gpu {

/// Sixteen bytes of a run that is contiguous on both sides.
struct alignas(16) Unit16 {
  std::array<std::uint32_t, 4> words;
};

/// A tile is a box over any number of axes, so that it is long in the memory of both sides even if
/// their innermost axes are short. It is read in the source's order and written in the target's.
///
/// All tiles are whole: the last along an axis overlaps the one before it. A thread's offsets are
/// thus the same in each, and a block computes them once for several tiles.
struct PermuteTiling {
  /// One axis of a tile, in the order of one side.
  struct Loop {
    Divisor extent{};
    int step = 0;
    /// In the source's order: the step in the tile as the target has it.
    int slot_step = 0;
  };

  /// The tiles along one axis.
  struct Row {
    Divisor tiles{};
    int tile_extent = 1;
    int last_start = 0;
    int from_step = 0;
    int to_step = 0;
  };

  int loops = 0;
  std::array<Loop, kMaxRank> reading{};
  std::array<Loop, kMaxRank> writing{};
  /// False if both orders are the same, so that no element passes through shared memory.
  bool transposes = false;
  int tile_units = 1;

  int rank = 0;
  std::array<Row, kMaxRank> rows{};
  int tiles = 1;
  int block_tiles = 1;
};

template <class Unit>
struct PermuteTiles {
  /// Training copies the running statistics of each norm.
  static constexpr bool kBatches = sizeof(Unit) >= 4;
  /// A thread loads all of its units before it stores any, which hides the latency.
  static constexpr int kThreadUnits = sizeof(Unit) > 4 ? 4 : 8;
  static constexpr int kTileUnits = kThreadUnits * kThreads;
  /// A unit of padding after each 32 avoids bank conflicts when a column is written.
  using Shared = std::array<Unit, kTileUnits + kTileUnits / kLanes>;

  PermuteTiling tiling;
  const Unit* from;
  Unit* to;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& shared) const;
};

}  // namespace gradine::gpu
