// The copy engine's general path on a GPU: casts, sums, blocked layouts and 64-bit offsets.
#pragma once

#include "gpu/kernels/kernel.h"

namespace gradine::gpu {

/// How one side of a copy addresses an axis, blocked or not.
struct Stride {
  Index step = 0;
  /// What the offset gains, beyond its steps, at each new block.
  Index leap = 0;
  Divisor block{};

  constexpr Index offset(Index index) const { return index * step + block.quotient(index) * leap; }
};

struct CopyAxis {
  /// The extent with and without the lanes that pad the target's last block, which become zero.
  Index padded = 1;
  Index extent = 1;
  Stride from{};
  Stride to{};
};

/// A block copies one tile of `kTileElements`, whose columns are contiguous in the target. If its
/// rows are contiguous in the source, it is transposed in shared memory, so that both loads and
/// stores coalesce.
struct CopyTiling {
  static constexpr int kTileBits = 10;
  static constexpr int kTileElements = 1 << kTileBits;

  /// The columns, the rows, and then the others.
  int rank = 0;
  std::array<CopyAxis, kMaxRank> axes{};
  /// The tiles along each of those.
  std::array<Divisor, kMaxRank> tiles{};
  int column_bits = 0;
  bool transposes = false;

  /// A tile's extent along an axis is 2 to this power.
  constexpr int bits(int axis) const {
    return axis > 1 ? 0 : axis == 0 ? column_bits : kTileBits - column_bits;
  }
};

/// Unsigned `Carrier`s move bits. `float` and `double` convert between any types that they hold.
template <class Carrier>
struct CopyTiles {
  /// Training rounds each layer's weights, and widens each gradient to f64 for their norm.
  static constexpr bool kBatches = std::is_floating_point_v<Carrier>;
  /// Rows are padded by one element, which avoids bank conflicts when a column is read.
  using Shared = std::array<Carrier, CopyTiling::kTileElements * 3 / 2>;

  CopyTiling tiling;
  const void* from;
  void* to;
  DType from_type;
  DType to_type;
  bool accumulates;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& shared) const;
};

/// A cast among f32, f16 and bf16 whose two sides lie alike and have no gaps.
struct DenseCast {
  Reals<float> from{};
  Reals<float> to{};
  Index count = 0;
};

/// A thread for each float4 of one cast, and of a second if there is one.
struct CastFloats {
  static constexpr bool kBatches = true;

  DenseCast first;
  DenseCast second{};

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// Writes one element.
struct PutBytes {
  std::array<std::uint8_t, sizeof(double)> bytes;
  Index count;
  std::uint8_t* to;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
