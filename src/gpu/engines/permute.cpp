#include "gpu/engines/permute.h"

#include <numeric>
#include <utility>

#include "gpu/engines/launch.h"
#include "gpu/kernels/permute.h"

namespace gradine::gpu {
namespace {

/// An axis of a copy, with the strides of both sides.
struct MovedAxis {
  Index extent;
  Index from;
  Index to;
  /// The extent of a tile.
  Index tile = 1;
};

/// As few axes as possible, from the target's innermost outwards.
std::vector<MovedAxis> moved_axes(const Spec& from, const Spec& to) {
  Nest<2> nest;
  const Dims order = memory_order(to);
  for (int position = order.size() - 1; position >= 0; --position) {
    const Index axis = order[position];
    nest.wrap(to.shape()[axis], {from.strides()[axis], to.strides()[axis]});
  }
  std::vector<MovedAxis> axes(nest.loops);
  for (int i = 0; i < nest.loops; ++i) {
    axes[i] = {nest.extents[i].value(), nest.strides[i][0], nest.strides[i][1]};
  }
  return axes;
}

/// The axes from the source's innermost outwards. Those that it broadcasts come last.
std::vector<MovedAxis*> in_source_order(std::vector<MovedAxis>& axes) {
  std::vector<MovedAxis*> order(axes.size());
  std::iota(order.begin(), order.end(), axes.data());
  std::ranges::stable_sort(order, {}, [](const MovedAxis* axis) {
    return axis->from == 0 ? std::numeric_limits<Index>::max() : std::abs(axis->from);
  });
  return order;
}

/// Grows a tile to at most `most` units, each time on the side where its runs are shorter.
void shape_tile(const std::array<std::vector<MovedAxis*>, 2>& orders, Index most) {
  // The length of a side's runs, and the axis along which they would go on.
  const auto run_of = [](const std::vector<MovedAxis*>& order) -> std::pair<Index, MovedAxis*> {
    Index length = 1;
    for (MovedAxis* const axis : order) {
      length *= axis->tile;
      if (axis->tile < axis->extent) return {length, axis};
    }
    return {length, nullptr};
  };
  Index units = 1;
  const auto grow = [&](MovedAxis* axis) {
    if (axis == nullptr) return false;
    const Index others = units / axis->tile;
    const Index before =
        std::exchange(axis->tile, std::min({2 * axis->tile, axis->extent, most / others}));
    units = others * axis->tile;
    return axis->tile > before;
  };
  while (true) {
    auto shorter = run_of(orders[0]);
    auto longer = run_of(orders[1]);
    if (longer.first < shorter.first) std::swap(shorter, longer);
    if (!grow(shorter.second) && !grow(longer.second)) break;
  }
  // With even tiles, the last hardly overlaps the one before it.
  for (MovedAxis* const axis : orders[0]) axis->tile = even_part(axis->extent, axis->tile);
}

PermuteTiling permute_tiling(std::vector<MovedAxis> axes, Index most_units) {
  std::vector<MovedAxis*> writing(axes.size());
  std::iota(writing.begin(), writing.end(), axes.data());
  std::vector<MovedAxis*> reading = in_source_order(axes);
  shape_tile({writing, reading}, most_units);

  PermuteTiling tiling;
  std::array<int, kMaxRank> slot_steps{};
  for (const MovedAxis& axis : axes) {
    const auto [extent, from, to, tile] =
        std::array{static_cast<int>(axis.extent), static_cast<int>(axis.from),
                   static_cast<int>(axis.to), static_cast<int>(axis.tile)};
    slot_steps[&axis - axes.data()] = tiling.tile_units;
    tiling.tile_units *= tile;
    if (tile > 1) tiling.writing[tiling.loops++] = {tile, to};
    if (tile == extent) continue;
    tiling.rows[tiling.rank] = {ceil_div(extent, tile), tile, extent - tile, from, to};
    tiling.tiles *= static_cast<int>(tiling.rows[tiling.rank++].tiles.value());
  }
  std::erase_if(reading, [](const MovedAxis* axis) { return axis->tile == 1; });
  for (int loop = 0; const MovedAxis* const axis : reading) {
    tiling.reading[loop++] = {axis->tile, static_cast<int>(axis->from),
                              slot_steps[axis - axes.data()]};
  }
  tiling.transposes = !std::ranges::is_sorted(reading);
  // Eight tiles take several times as long as finding the offsets does.
  tiling.block_tiles = static_cast<int>(std::clamp<Index>(tiling.tiles / kBusyBlocks, 1, 8));
  return tiling;
}

template <class Unit>
void add_units(Planner& plan, const std::vector<MovedAxis>& axes, const Buffer& from,
               const Buffer& to) {
  const PermuteTiling tiling = permute_tiling(axes, PermuteTiles<Unit>::kTileUnits);
  launch(plan, ceil_div(tiling.tiles, tiling.block_tiles), [=](const Run& run) {
    return PermuteTiles<Unit>{tiling, run.data<Unit>(from), run.data<Unit>(to)};
  });
}

/// The same copy in units of `elements` neighbours, if both sides consist of such.
std::optional<std::vector<MovedAxis>> in_units_of(Index elements, std::vector<MovedAxis> axes) {
  if (axes.empty() || axes[0].from != 1 || axes[0].to != 1 || axes[0].extent % elements != 0)
    return {};
  axes[0].extent /= elements;
  for (MovedAxis& axis : std::span(axes).subspan(1)) {
    if (axis.from % elements != 0 || axis.to % elements != 0) return {};
    axis.from /= elements;
    axis.to /= elements;
  }
  return axes;
}

}  // namespace

bool is_plain_permutation(const Buffer& from, const Buffer& to) {
  const auto is_plain = [](const Spec& spec) {
    return !is_blocked(spec) && spec.size_bytes() / size_of(spec.dtype()) <= INT32_MAX;
  };
  return from.dtype() == to.dtype() && !to.accumulates() && is_plain(from) && is_plain(to);
}

void add_permutation(Planner& plan, const Buffer& from, const Buffer& to) {
  const std::vector<MovedAxis> axes = moved_axes(from, to);
  const Index size = size_of(to.dtype());
  const auto add_elements = [&] {
    switch (size) {
      case 1: return add_units<std::uint8_t>(plan, axes, from, to);
      case 2: return add_units<std::uint16_t>(plan, axes, from, to);
      case 4: return add_units<std::uint32_t>(plan, axes, from, to);
      default: return add_units<std::uint64_t>(plan, axes, from, to);
    }
  };
  const auto wide = in_units_of(Index{sizeof(Unit16)} / size, axes);
  if (!wide) return add_elements();
  // Only a run knows the addresses.
  const Step by_units = plan.set_aside([&] { add_units<Unit16>(plan, *wide, from, to); });
  plan.step([=, by_elements = plan.set_aside(add_elements)](const Run& run) {
    const auto address = [&](const Buffer& buffer) {
      return reinterpret_cast<std::uintptr_t>(run.data<void>(buffer));
    };
    ((address(from) | address(to)) % alignof(Unit16) == 0 ? by_units : by_elements)(run);
  });
}

}  // namespace gradine::gpu
