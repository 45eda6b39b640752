// How batch and group norm cut their data.
//
// A tensor is seen as [sets, rows, channels, positions], and has sums and coefficients for each set
// and channel. A set is the whole batch, or one image. Channels-last has one position a row.
#pragma once

#include <numeric>
#include <optional>

#include "core/cache.h"
#include "core/parallel.h"
#include "ops/norm/cpu/kernels.h"

namespace gradine::norm {

struct Extents {
  Index sets;
  Index rows;
  Index channels;
  Index positions;
};

/// The channels `[begin, end)` of one set, in whole tiles.
struct Slab {
  Index set;
  Index begin;
  Index end;
};

/// What a pass covers: one slab, in the calling thread, or else the whole tensor, in all threads.
struct Scope {
  const Context& context;
  std::optional<Slab> slab{};
};

/// Cuts a tensor into tiles by its shape alone. Vectors run along a channel's positions where there
/// are many. Otherwise they run along whole rows, and each column gets its channel's coefficients.
template <class T>
class Tiles {
 public:
  /// Elements in the widest vector.
  static constexpr Index kLine = kCacheLine / sizeof(T);

  struct NormTile {
    Index rows;
    Index channels;
    Index positions;
    /// Where it begins among the elements, the coefficients and the partial sums.
    Index offset;
    Index coefficient;
    Index partial;
  };

  Tiles(const Extents& whole, DType storage)
      : whole_(whole),
        element_bytes_(size_of(storage)),
        by_columns_(whole.positions < (whole.rows < kFewRows ? kLine : kLongRun)),
        tile_(by_columns_ ? tile_of_columns(whole) : tile_of_runs(whole)),
        grid_{whole.sets, ceil_div(whole.rows, tile_.rows),
              ceil_div(whole.channels, tile_.channels),
              ceil_div(whole.positions, tile_.positions)} {}

  const Extents& extents() const { return whole_; }
  bool by_columns() const { return by_columns_; }
  Index channels_a_tile() const { return tile_.channels; }
  Index stride() const { return whole_.channels * whole_.positions; }
  Index elements() const { return whole_.sets * whole_.rows * stride(); }
  Index bytes() const { return elements() * element_bytes_; }

  /// How many partial sums each set and channel has, and how many there are in all.
  Index parts() const { return grid_[1] * grid_[3]; }
  Index partial_count() const { return whole_.sets * parts() * whole_.channels; }

  /// Joins the partial sums of one set and channel, in a fixed order.
  template <class Sums>
  Sums total(const Sums* partials, Index set, Index channel) const {
    Sums sums;
    for (Index part = set * parts(); part < (set + 1) * parts(); ++part) {
      const Sums* const own = partials + part * whole_.channels + channel;
      // There are too many parts for the processor to follow, and other cores wrote them.
      prefetch(reinterpret_cast<std::uintptr_t>(own) + 3 * kCacheLine);
      sums += *own;
    }
    return sums;
  }

  template <class Visit>
  void for_tiles(const Scope& scope, bool backwards, const Visit& visit) const {
    Shape grid = grid_;
    Slab first{};
    if (scope.slab) {
      first = *scope.slab;
      grid[0] = 1;
      grid[2] = ceil_div(first.end - first.begin, tile_.channels);
    }
    const Index count = grid.product();
    const Index share = scope.slab ? count : ceil_div(count, thread_count(scope.context));
    const auto visit_range = [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        const Index mirrored = std::min(count, i - i % share + share) - 1 - i % share;
        visit(tile_at(first, unravel(backwards ? mirrored : i, grid)));
      }
    };
    if (scope.slab) return visit_range(0, count);
    const Index size = std::min(tile_.rows, whole_.rows) * tile_.channels * tile_.positions;
    parallel_ranges(scope.context, count, size, visit_range);
  }

  /// The runs of one of a tile's channels.
  Panel runs_of(const NormTile& tile) const { return {tile.rows, tile.positions, stride()}; }

  /// How many of a tile's rows the microkernels take as one. Narrow rows are put side by side until
  /// they fill several vectors, and whole ones if there is room.
  Index fold_of(const NormTile& tile) const {
    if (tile.channels < whole_.channels) return 1;
    const Index aligned = to_whole_lines(stride());
    const Index wide = round_up(ceil_div(kLongRun, stride()), aligned);
    return std::min({wide, kMostColumns / stride(), tile.rows});
  }

  /// Calls `visit(offset, panel)` for the folded rows, and for those that are left over.
  template <class Visit>
  void for_panels(const NormTile& tile, const Visit& visit) const {
    const Index fold = fold_of(tile);
    const Index width = tile.channels * tile.positions;
    const Index rest = tile.rows % fold;
    visit(0, Panel{tile.rows / fold, fold * width, fold * stride()});
    if (rest > 0) visit((tile.rows - rest) * stride(), Panel{1, rest * width, rest * width});
  }

  /// Gives each column of a folded row the `value` of its channel.
  template <class Value>
  void spread(const NormTile& tile, Row<T>& row, const Value& value) const {
    const Index fold = fold_of(tile);
    if (tile.positions == 1) {
      for (Index c = 0; c < tile.channels; ++c) row[c] = value(c);
    } else {
      for (Index c = 0; c < tile.channels; ++c) {
        std::fill_n(row.data() + c * tile.positions, tile.positions, value(c));
      }
    }
    const Index width = tile.channels * tile.positions;
    for (Index i = 1; i < fold; ++i) std::copy_n(row.data(), width, row.data() + i * width);
  }

 private:
  /// Setting up coefficients for each column pays from this many rows on, and costs next to nothing
  /// at `kManyRows`.
  static constexpr Index kFewRows = 16;
  static constexpr Index kManyRows = 128;
  /// From this length on, a run or a row outweighs the work at its ends.
  static constexpr Index kLongRun = 128;

  /// The fewest runs of this many elements that fill whole cache lines.
  Index to_whole_lines(Index elements) const {
    const Index line = kCacheLine / element_bytes_;
    return line / std::gcd(elements, line);
  }

  Extents tile_of_columns(const Extents& whole) const {
    const Index positions = std::max<Index>(whole.positions, 1);
    // Tiles that share a row meet at the end of a cache line if they can.
    const Index most = kMostColumns / positions;
    const Index unit = to_whole_lines(positions);
    const Index channels = whole.channels <= most ? std::max<Index>(whole.channels, 1)
                           : unit <= most         ? most / unit * unit
                                                  : most;
    const Index rows = std::max(kManyRows, kTaskElements / (channels * positions));
    return {1, round_up(even_part(whole.rows, rows), to_whole_lines(1)), channels, positions};
  }

  static Extents tile_of_runs(const Extents& whole) {
    const Index rows = std::clamp<Index>(whole.rows, 1, kStreams);
    const Index positions = even_part(whole.positions, kTaskElements / kStreams);
    const Index runs = kTaskElements / positions;
    const Index channels = even_part(whole.channels, std::min(runs / rows, kMostColumns));
    return {1, runs / channels / rows * rows, channels, positions};
  }

  /// The index counts from the first tile of `slab`.
  NormTile tile_at(const Slab& slab, const Dims& index) const {
    const Index set = slab.set + index[0];
    const Index row = index[1] * tile_.rows;
    const Index channel = slab.begin + index[2] * tile_.channels;
    const Index position = index[3] * tile_.positions;
    return {
        .rows = std::min(tile_.rows, whole_.rows - row),
        .channels = std::min(tile_.channels, whole_.channels - channel),
        .positions = std::min(tile_.positions, whole_.positions - position),
        .offset = (set * whole_.rows + row) * stride() + channel * whole_.positions + position,
        .coefficient = set * whole_.channels + channel,
        .partial = (set * parts() + index[1] * grid_[3] + index[3]) * whole_.channels + channel};
  }

  Extents whole_;
  Index element_bytes_;
  bool by_columns_;
  Extents tile_;
  Shape grid_;
};

}  // namespace gradine::norm
