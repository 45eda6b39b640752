#include "gpu/kernels/permute.h"

#include "gpu/kernels/batched-inl.h"

namespace gradine::gpu {
namespace {

constexpr int padded_slot(int slot) { return slot + (slot >> 5); }

/// Where a thread's units lie, from the corner of any tile.
template <int kUnits>
struct UnitOffsets {
  GRADINE_DEVICE UnitOffsets(const PermuteTiling& tiling, int first) {
    std::array<int, kUnits> read;
    std::array<int, kUnits> written;
#pragma unroll
    for (int i = 0; i < kUnits; ++i) read[i] = written[i] = first + i * kThreads;
#pragma unroll 1
    for (int loop = 0; loop < tiling.loops; ++loop) {
      const PermuteTiling::Loop reading = tiling.reading[loop];
      const PermuteTiling::Loop writing = tiling.writing[loop];
#pragma unroll
      for (int i = 0; i < kUnits; ++i) {
        const int index = reading.extent.peel32(read[i]);
        from[i] += index * reading.step;
        slots[i / 2] += index * reading.slot_step << 16 * (i % 2);
        to[i] += writing.extent.peel32(written[i]) * writing.step;
      }
    }
  }

  /// Where a unit that has been read goes in shared memory.
  constexpr int slot(int i) const { return (slots[i / 2] >> 16 * (i % 2)) & 0xffff; }

  std::array<int, kUnits> from{};
  /// Two to a register.
  std::array<int, kUnits / 2> slots{};
  std::array<int, kUnits> to{};
};

/// The offsets of a tile's corner in the source and in the target.
constexpr std::array<int, 2> corner_of(const PermuteTiling& tiling, int tile) {
  std::array<int, 2> corner{};
  for (int axis = 0; axis < tiling.rank; ++axis) {
    const PermuteTiling::Row& row = tiling.rows[axis];
    const int start = std::min(row.tiles.peel32(tile) * row.tile_extent, row.last_start);
    corner[0] += start * row.from_step;
    corner[1] += start * row.to_step;
  }
  return corner;
}

}  // namespace

template <class Unit>
GRADINE_DEVICE void PermuteTiles<Unit>::operator()(const Thread& thread, Shared& shared) const {
  // A compiler may keep a struct in memory, but not an integer.
  using Word = std::conditional_t<sizeof(Unit) == sizeof(Bits128), Bits128, Unit>;
  const auto* const source = reinterpret_cast<const Word*>(from);
  auto* const target = reinterpret_cast<Word*>(to);
  auto* const slots = reinterpret_cast<Word*>(shared.data());
  const UnitOffsets<kThreadUnits> offsets(tiling, thread.index());
  const int beyond = tiling.tile_units - thread.index();
  const auto for_each_unit = [&](const auto& visit) {
#pragma unroll
    for (int i = 0; i < kThreadUnits; ++i) {
      if (i * kThreads < beyond) visit(i);
    }
  };
  const int first = static_cast<int>(thread.block()) * tiling.block_tiles;
  const int count = std::min(tiling.block_tiles, tiling.tiles - first);
#pragma unroll 1
  for (int tile = 0; tile < count; ++tile) {
    const std::array<int, 2> corner = corner_of(tiling, first + tile);
    std::array<Word, kThreadUnits> units{};
    for_each_unit([&](int i) { units[i] = source[corner[0] + offsets.from[i]]; });
    if (tiling.transposes) {
      if (tile > 0) thread.barrier();
      for_each_unit([&](int i) { slots[padded_slot(offsets.slot(i))] = units[i]; });
      thread.barrier();
      for_each_unit([&](int i) { units[i] = slots[padded_slot(thread.index() + i * kThreads)]; });
    }
    for_each_unit([&](int i) { target[corner[1] + offsets.to[i]] = units[i]; });
  }
}

KernelTable permute_kernels() {
  return kernels_and_batches<PermuteTiles<std::uint8_t>, PermuteTiles<std::uint16_t>,
                             PermuteTiles<std::uint32_t>, PermuteTiles<std::uint64_t>,
                             PermuteTiles<Unit16>>();
}

}  // namespace gradine::gpu
