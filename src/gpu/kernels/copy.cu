#include "gpu/kernels/copy.h"

#include "gpu/kernels/batched-inl.h"

namespace gradine::gpu {
namespace {

/// The elements of a tile that each thread copies. It loads all before it stores any, which hides
/// the latency.
constexpr int kThreadElements = CopyTiling::kTileElements / kThreads;

/// Calls `visit(pointer)` with elements that `Carrier` moves.
template <class Carrier, class Visit>
GRADINE_DEVICE void with_stored(const void* memory, DType dtype, const Visit& visit) {
  void* const data = const_cast<void*>(memory);
  if constexpr (std::is_same_v<Carrier, double>) {
    if (dtype == DType::f64) return visit(static_cast<double*>(data));
    if (dtype == DType::i32) return visit(static_cast<std::int32_t*>(data));
    if (dtype == DType::i64) return visit(static_cast<std::int64_t*>(data));
  }
  if constexpr (std::is_floating_point_v<Carrier>) {
    if (dtype == DType::u8 || dtype == DType::boolean) {
      return visit(static_cast<std::uint8_t*>(data));
    }
    with_elements(Reals<float>{data, dtype}, visit);
  } else {
    visit(static_cast<Carrier*>(data));
  }
}

/// Rounds to odd, so that a second rounding to 16 bits gives what a single rounding would.
GRADINE_DEVICE float rounded_to_odd(double value) {
  auto result = static_cast<float>(value);
  if (result == value || std::isnan(value)) return result;
  std::uint32_t bits = 0;
  memcpy(&bits, &result, sizeof(bits));
  bits = (std::fabs(result) > std::fabs(value) ? bits - 1 : bits) | 1;
  memcpy(&result, &bits, sizeof(bits));
  return result;
}

/// Integers truncate and saturate, and NaN becomes 0.
template <class Stored, class Carrier>
GRADINE_DEVICE Stored converted(Carrier value) {
  if constexpr (std::is_enum_v<Stored>) {
    return narrow<Stored>(std::is_same_v<Carrier, double> ? rounded_to_odd(value)
                                                          : static_cast<float>(value));
  } else {
    if constexpr (std::is_integral_v<Stored> && std::is_floating_point_v<Carrier>) {
      using Limits = std::numeric_limits<Stored>;
      if (std::isnan(value)) return 0;
      if (value <= static_cast<Carrier>(Limits::min())) return Limits::min();
      if (value >= static_cast<Carrier>(Limits::max())) return Limits::max();
    }
    return static_cast<Stored>(value);
  }
}

/// Which elements of a tile a thread takes. Neighbouring lanes take neighbouring columns, or rows.
struct Walk {
  int first;
  int column_bits;
  bool along_rows;

  constexpr int row(int i) const {
    const int element = first + i * kThreads;
    const int row_bits = CopyTiling::kTileBits - column_bits;
    return along_rows ? element & ((1 << row_bits) - 1) : element >> column_bits;
  }
  constexpr int column(int i) const {
    const int element = first + i * kThreads;
    const int row_bits = CopyTiling::kTileBits - column_bits;
    return along_rows ? element >> row_bits : element & ((1 << column_bits) - 1);
  }
  constexpr int slot(int i) const { return (row(i) << column_bits) + row(i) + column(i); }
};

/// One side of a tile: where it starts, and the rows and columns that exist.
struct Side {
  Index offset = 0;
  Index first_column = 0;
  Index first_row = 0;
  int columns = 0;
  int rows = 0;

  constexpr bool holds(const Walk& walk, int i) const {
    return walk.column(i) < columns && walk.row(i) < rows;
  }

  constexpr std::array<Index, kThreadElements> offsets(const Walk& walk, const Stride& across,
                                                       const Stride& down) const {
    std::array<Index, kThreadElements> all{};
    if (across.leap == 0 && down.leap == 0) {
      const Index corner = offset + first_column * across.step + first_row * down.step;
      for (int i = 0; i < kThreadElements; ++i) {
        all[i] = corner + walk.column(i) * across.step + walk.row(i) * down.step;
      }
      return all;
    }
    for (int i = 0; i < kThreadElements; ++i) {
      all[i] = offset + across.offset(first_column + walk.column(i)) +
               down.offset(first_row + walk.row(i));
    }
    return all;
  }
};

struct CopyTile {
  Side from;
  Side to;
};

constexpr int within_tile(Index extent) {
  return static_cast<int>(std::min(extent, Index{CopyTiling::kTileElements}));
}

constexpr CopyTile tile_at(const CopyTiling& tiling, Index position) {
  const Index column = tiling.tiles[0].peel(position) << tiling.bits(0);
  const Index row = tiling.tiles[1].peel(position) << tiling.bits(1);
  const CopyAxis& across = tiling.axes[0];
  const CopyAxis& down = tiling.axes[1];
  CopyTile tile{
      {0, column, row, within_tile(across.extent - column), within_tile(down.extent - row)},
      {0, column, row, within_tile(across.padded - column), within_tile(down.padded - row)}};
  for (int i = 2; i < tiling.rank; ++i) {
    const CopyAxis& axis = tiling.axes[i];
    const Index index = tiling.tiles[i].peel(position);
    tile.from.offset += axis.from.offset(index);
    tile.to.offset += axis.to.offset(index);
    if (index >= axis.extent) tile.from.rows = 0;
  }
  return tile;
}

}  // namespace

template <class Carrier>
GRADINE_DEVICE void CopyTiles<Carrier>::operator()(const Thread& thread, Shared& shared) const {
  const CopyTile tile = tile_at(tiling, thread.block());
  const Walk reading{thread.index(), tiling.column_bits, tiling.transposes};
  const Walk writing{thread.index(), tiling.column_bits, false};

  std::array<Carrier, kThreadElements> values{};
  const auto sources = tile.from.offsets(reading, tiling.axes[0].from, tiling.axes[1].from);
  with_stored<Carrier>(from, from_type, [&](const auto* data) {
    for (int i = 0; i < kThreadElements; ++i) {
      if (tile.from.holds(reading, i)) values[i] = static_cast<Carrier>(widen(data[sources[i]]));
    }
  });

  if constexpr (std::is_floating_point_v<Carrier>) {
    if (from_type == DType::boolean || to_type == DType::boolean) {
      for (Carrier& value : values) value = value != 0 ? 1 : 0;
    }
  }

  if (tiling.transposes) {
    for (int i = 0; i < kThreadElements; ++i) shared[reading.slot(i)] = values[i];
    thread.barrier();
    for (int i = 0; i < kThreadElements; ++i) values[i] = shared[writing.slot(i)];
  }

  const auto targets = tile.to.offsets(writing, tiling.axes[0].to, tiling.axes[1].to);
  with_stored<Carrier>(to, to_type, [&]<class Stored>(Stored* data) {
    if constexpr (std::is_floating_point_v<Carrier> && !std::is_integral_v<Stored>) {
      for (int i = 0; i < kThreadElements; ++i) {
        if (accumulates && tile.from.holds(writing, i)) values[i] += widen(data[targets[i]]);
      }
    }
    for (int i = 0; i < kThreadElements; ++i) {
      if (tile.to.holds(writing, i)) data[targets[i]] = converted<Stored>(values[i]);
    }
  });
}

GRADINE_DEVICE void CastFloats::operator()(const Thread& thread) const {
  const Index at = thread.global() * kFloat4Size;
  const auto convert = [&](const DenseCast& cast) {
    const int size = float4_count(at, cast.count);
    if (size > 0) store_float4(cast.to, at, size, load_float4(cast.from, at, size));
  };
  convert(first);
  convert(second);
}

GRADINE_DEVICE void PutBytes::operator()(const Thread& thread) const {
  if (thread.index() < count) to[thread.index()] = bytes[thread.index()];
}

KernelTable copy_kernels() {
  return kernels_and_batches<CopyTiles<std::uint8_t>, CopyTiles<std::uint16_t>,
                             CopyTiles<std::uint32_t>, CopyTiles<std::uint64_t>, CopyTiles<float>,
                             CopyTiles<double>, CastFloats, PutBytes>();
}

}  // namespace gradine::gpu
