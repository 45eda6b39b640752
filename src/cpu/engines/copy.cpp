#include "cpu/engines/copy.h"

#include <limits>

#include "core/element.h"
#include "core/geometry.h"

namespace gradine {
namespace {

struct Nest {
  std::array<Index, 2> origin{};
  std::vector<Loop<2>> loops{};
};

/// One axis in at most three nests: whole large blocks, whole small blocks, and single lanes.
std::vector<Nest> split_axis(Index extent, const AxisMap& to, const AxisMap& from) {
  const auto offsets = [&](Index index) {
    return std::array{to.offset(index), from.offset(index)};
  };
  const Index large = std::max(to.block, from.block);
  const Index small = std::min(to.block, from.block);
  const Loop<2> lanes{small, offsets(1)};
  const Index tail = extent % large;

  std::vector<Nest> nests;
  if (extent >= large) {
    nests.push_back(
        {offsets(0), {{extent / large, offsets(large)}, {large / small, offsets(small)}, lanes}});
  }
  if (tail >= small) {
    nests.push_back({offsets(extent - tail), {{tail / small, offsets(small)}, lanes}});
  }
  if (tail % small > 0) {
    nests.push_back({offsets(extent - tail % small), {{tail % small, offsets(1)}}});
  }
  return nests;
}

/// Every nest of `outer` around every nest of `inner`.
std::vector<Nest> combine(const std::vector<Nest>& outer, const std::vector<Nest>& inner) {
  std::vector<Nest> nests;
  for (const Nest& a : outer) {
    for (const Nest& b : inner) {
      Nest both{{a.origin[kTo] + b.origin[kTo], a.origin[kFrom] + b.origin[kFrom]}, a.loops};
      both.loops.insert(both.loops.end(), b.loops.begin(), b.loops.end());
      nests.push_back(std::move(both));
    }
  }
  return nests;
}

/// The lanes of `to` that pad the last block of `padded_axis`, with a source that never moves.
std::vector<Nest> padding_of(const Spec& to, int padded_axis) {
  const Shape padded = padded_shape(to);
  std::vector<Nest> nests{Nest()};
  for (int axis = 0; axis < to.rank(); ++axis) {
    const AxisMap map = axis_map(to, axis);
    const Index extent = to.shape()[axis];
    const Nest lanes{{map.offset(extent), 0}, {{padded[axis] - extent, {map.lane_stride, 0}}}};
    nests = combine(
        nests, axis == padded_axis ? std::vector{lanes} : split_axis(padded[axis], map, AxisMap()));
  }
  return nests;
}

/// A tile's columns are the target's innermost loop. If the source is denser along another loop,
/// that one gives the rows, and the tile is nearly square so that both sides use whole cache lines.
Tiling<2> tile(std::vector<Loop<2>> loops) {
  constexpr Index kSide = 64;
  const auto source_step = [](const Loop<2>& loop) {
    const Index stride = std::abs(loop.strides[kFrom]);
    return stride == 0 ? std::numeric_limits<Index>::max() : stride;
  };
  const auto densest = std::ranges::min_element(loops, {}, source_step);
  Index columns = TileCopy::kMaxElements;
  if (loops.back().strides[kFrom] != 0 && source_step(*densest) < source_step(loops.back())) {
    columns /= std::min(densest->extent, kSide);
    std::rotate(densest, densest + 1, loops.end() - 1);
  }
  columns = std::min(columns, loops.back().extent);
  return {loops, TileCopy::kMaxElements / columns, columns};
}

}  // namespace

bool Copy::is_direct(const Spec& from, const Spec& to) {
  return std::ranges::all_of(to.layout().blocks(), [&](const Layout::Block& block) {
    const Index other = axis_map(from, block.axis).block;
    return other % block.size == 0 || block.size % other == 0;
  });
}

Copy::Copy(const Spec& from, const Spec& to, bool accumulate, Isa isa)
    : count_(to.count()),
      copy_tile_(from.dtype(), to.dtype(), accumulate, isa),
      zero_tile_(to.dtype(), to.dtype(), false, isa) {
  if (to.count() == 0) return;
  std::vector<Nest> nests{Nest()};
  for (int axis = 0; axis < to.rank(); ++axis) {
    if (to.shape()[axis] == 1) continue;
    nests = combine(nests, split_axis(to.shape()[axis], axis_map(to, axis), axis_map(from, axis)));
  }
  for (const Nest& nest : nests) {
    const std::vector<Loop<2>> loops = simplified(nest.loops);
    if (auto transposition = Transposition::of(loops, copy_tile_)) {
      pieces_.push_back({nest.origin, std::move(*transposition)});
    } else {
      pieces_.push_back({nest.origin, tile(loops)});
    }
  }

  for (const Layout::Block& block : to.layout().blocks()) {
    if (to.shape()[block.axis] % block.size == 0) continue;
    for (const Nest& nest : padding_of(to, block.axis))
      padding_.push_back({nest.origin, tile(simplified(nest.loops))});
  }
}

void Copy::operator()(const Context& context, const std::byte* from, std::byte* to) const {
  alignas(double) static constexpr std::array<std::byte, sizeof(double)> kZero{};
  for (const Piece& piece : pieces_) {
    // The processor does not fetch the lines of scattered stores ahead, so they count twice.
    const Index writes = std::holds_alternative<Transposition>(piece.walk) ? 2 : 1;
    const Index bytes = count_ * (copy_tile_.from_size() + writes * copy_tile_.to_size());
    run(context, piece, copy_tile_, from, to, outgrows_cache(bytes, thread_count(context)));
  }
  for (const Piece& piece : padding_) run(context, piece, zero_tile_, kZero.data(), to, false);
}

void Copy::run(const Context& context, const Piece& piece, const TileCopy& copy,
               const std::byte* from, std::byte* to, bool non_temporal) {
  from += piece.origin[kFrom] * copy.from_size();
  to += piece.origin[kTo] * copy.to_size();
  if (const auto* const transposition = std::get_if<Transposition>(&piece.walk)) {
    return (*transposition)(context, from, to, non_temporal);
  }
  const auto& tiling = std::get<Tiling<2>>(piece.walk);
  const auto& row = tiling.row_strides();
  const auto& column = tiling.column_strides();
  tiling.for_each_tile(context, [&](const auto& offsets, Index rows, Index columns) {
    const std::byte* const source = from + offsets[kFrom] * copy.from_size();
    std::byte* const target = to + offsets[kTo] * copy.to_size();
    if (rows == 1 && column[kFrom] == 1 && column[kTo] == 1) {
      return copy.run(source, target, columns, non_temporal);
    }
    copy({source, row[kFrom], column[kFrom]}, {target, row[kTo], column[kTo]}, rows, columns);
  });
}

void add_cpu_copy(Planner& plan, const Buffer& from, const Buffer& to) {
  const Buffer source = Copy::is_direct(from, to) ? from : plan.unblocked(from);
  plan.step([source, to, copy = Copy(source, to, to.accumulates(), plan.isa())](const Run& run) {
    copy(run.context(), run.data<const std::byte>(source), run.data<std::byte>(to));
  });
}

void add_cpu_constant(Planner& plan, double value, const Buffer& scalar) {
  plan.step([=](const Run& run) { write_values(scalar, &value, run.data<void>(scalar)); });
}

}  // namespace gradine
