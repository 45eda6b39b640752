#include "gpu/engines/copy.h"

#include <bit>

#include "core/element.h"
#include "gpu/engines/launch.h"
#include "gpu/engines/permute.h"
#include "gpu/kernels/copy.h"

namespace gradine::gpu {
namespace {

Stride stride_of(const Spec& spec, int axis) {
  const AxisMap map = axis_map(spec, axis);
  if (map.block == 1) return {map.stride};
  return {map.lane_stride, map.stride - map.block * map.lane_stride, map.block};
}

bool continues(const CopyAxis& inner, const CopyAxis& outer) {
  const auto follows = [&](Stride CopyAxis::* side) {
    return (inner.*side).block.value() == 1 && (outer.*side).block.value() == 1 &&
           (outer.*side).step == (inner.*side).step * inner.extent;
  };
  return follows(&CopyAxis::from) && follows(&CopyAxis::to);
}

/// As few axes as possible, but at least two, from the target's innermost outwards.
std::vector<CopyAxis> copy_axes(const Spec& from, const Spec& to) {
  const Shape padded = padded_shape(to);
  std::vector<CopyAxis> all;
  for (int axis = 0; axis < to.rank(); ++axis) {
    if (padded[axis] == 1) continue;
    all.push_back({padded[axis], to.shape()[axis], stride_of(from, axis), stride_of(to, axis)});
  }
  std::ranges::sort(all, {}, [](const CopyAxis& axis) { return std::abs(axis.to.step); });
  std::vector<CopyAxis> merged;
  for (const CopyAxis& axis : all) {
    if (merged.empty() || !continues(merged.back(), axis)) {
      merged.push_back(axis);
    } else {
      merged.back().padded = merged.back().extent *= axis.extent;
    }
  }
  merged.resize(std::max<std::size_t>(merged.size(), 2));
  return merged;
}

/// Chooses the axis of a tile's rows and moves it to second place. Returns true if that is the
/// source's innermost axis, so that the tile must be transposed.
bool choose_rows(std::vector<CopyAxis>& axes) {
  const auto source_step = [](const CopyAxis& axis) {
    return axis.from.step == 0 ? std::numeric_limits<Index>::max() : std::abs(axis.from.step);
  };
  // A tile that leaves most threads idle costs more than the sectors that it saves.
  const auto fills_a_block = [&](const CopyAxis& axis) {
    return axes[0].padded * axis.padded >= kThreads;
  };
  const std::span others = std::span(axes).subspan(1);
  auto rows = std::ranges::min_element(others, {}, source_step);
  const bool transposes =
      axes[0].from.step != 0 && source_step(*rows) < source_step(axes[0]) && fills_a_block(*rows);
  if (!transposes) rows = std::ranges::find_if(others, fills_a_block);
  if (rows == others.end()) rows = std::ranges::max_element(others, {}, &CopyAxis::padded);
  std::rotate(others.begin(), rows, rows + 1);
  return transposes;
}

/// log2 of a tile's width: the one that needs the fewest tiles, among those that keep a warp's
/// accesses coalesced.
int choose_column_bits(const CopyTiling& tiling) {
  static constexpr int kWarpBits = 5;
  const auto enough_for = [](const CopyAxis& axis) {
    return std::min<int>(std::bit_width(static_cast<std::uint64_t>(axis.padded - 1)), kWarpBits);
  };
  const auto tiles = [&](int bits) {
    return ceil_div(tiling.axes[0].padded, 1 << bits) *
           ceil_div(tiling.axes[1].padded, CopyTiling::kTileElements >> bits);
  };
  const bool blocked = tiling.axes[0].from.leap != 0 || tiling.axes[0].to.leap != 0;
  const int row_bits = tiling.transposes || blocked ? enough_for(tiling.axes[1]) : 0;
  int best = enough_for(tiling.axes[0]);
  for (int bits = best + 1; bits <= CopyTiling::kTileBits - row_bits; ++bits) {
    if (tiles(bits) <= tiles(best)) best = bits;
  }
  return best;
}

template <class Carrier>
void add_tiles(Planner& plan, const Buffer& from, const Buffer& to) {
  std::vector<CopyAxis> axes = copy_axes(from, to);
  CopyTiling tiling{.rank = static_cast<int>(axes.size()), .transposes = choose_rows(axes)};
  std::ranges::copy(axes, tiling.axes.begin());
  tiling.column_bits = choose_column_bits(tiling);
  Index blocks = 1;
  for (int i = 0; i < tiling.rank; ++i) {
    tiling.tiles[i] = ceil_div(axes[i].padded, 1 << tiling.bits(i));
    blocks *= tiling.tiles[i].value();
  }
  launch(plan, blocks, [=](const Run& run) {
    return CopyTiles<Carrier>{tiling,       run.data<void>(from), run.data<void>(to),
                              from.dtype(), to.dtype(),           to.accumulates()};
  });
}

bool is_dense_cast(const Buffer& from, const Buffer& to) {
  const auto is_dense = [](const Spec& spec) {
    return is_floating(spec.dtype()) && spec.dtype() != DType::f64 && !is_blocked(spec) &&
           spec == Spec(spec.shape(), spec.dtype(), spec.layout().dense());
  };
  return from.dtype() != to.dtype() && !to.accumulates() && is_dense(from) && is_dense(to) &&
         Spec(from.shape(), to.dtype(), from.layout()) == to;
}

struct Cast {
  Buffer from{};
  Buffer to{};

  Index count() const { return to ? to.count() : 0; }
  DenseCast in(const Run& run) const {
    return {reals<float>(run, from), reals<float>(run, to), count()};
  }
};

void add_casts(Planner& plan, const Cast& first, const Cast& second) {
  const Index float4s = ceil_div(std::max(first.count(), second.count()), kFloat4Size);
  launch(plan, blocks_for(float4s),
         [=](const Run& run) { return CastFloats{first.in(run), second.in(run)}; });
}

}  // namespace

std::pair<Buffer, Buffer> converted_together(Planner& plan, const Buffer& a, const Buffer& b,
                                             DType dtype, const Layout& layout) {
  const Buffer new_a = plan.staging_buffer(a, dtype, layout);
  const Buffer new_b = plan.staging_buffer(b, dtype, layout);
  if (is_dense_cast(a, new_a) && is_dense_cast(b, new_b)) {
    add_casts(plan, {a, new_a}, {b, new_b});
  } else {
    plan.copy(a, new_a);
    plan.copy(b, new_b);
  }
  return {new_a, new_b};
}

void add_copy(Planner& plan, const Buffer& from, const Buffer& to) {
  if (is_plain_permutation(from, to)) return add_permutation(plan, from, to);
  if (is_dense_cast(from, to)) return add_casts(plan, {from, to}, {});
  if (from.dtype() != to.dtype() || to.accumulates()) {
    const auto fits_f32 = [](DType dtype) { return dtype == DType::f32 || size_of(dtype) < 4; };
    const bool narrow = fits_f32(from.dtype()) && fits_f32(to.dtype());
    return (narrow ? add_tiles<float> : add_tiles<double>)(plan, from, to);
  }
  switch (size_of(to.dtype())) {
    case 1: return add_tiles<std::uint8_t>(plan, from, to);
    case 2: return add_tiles<std::uint16_t>(plan, from, to);
    case 4: return add_tiles<std::uint32_t>(plan, from, to);
    default: return add_tiles<std::uint64_t>(plan, from, to);
  }
}

void add_constant(Planner& plan, double value, const Buffer& scalar) {
  alignas(double) decltype(PutBytes::bytes) bytes{};
  write_values(scalar, &value, bytes.data());
  launch(plan, 1, [=](const Run& run) {
    return PutBytes{bytes, size_of(scalar.dtype()), run.data<std::uint8_t>(scalar)};
  });
}

}  // namespace gradine::gpu
