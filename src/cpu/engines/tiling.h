// Walks several strided tensors together, one matrix tile at a time.
#pragma once

#include <cstdlib>
#include <functional>
#include <vector>

#include "core/parallel.h"

namespace gradine {

/// One loop of a nest over `N` tensors.
template <std::size_t N>
struct Loop {
  Index extent = 1;
  /// In elements, for each tensor. The first is the one whose memory order the nest follows.
  std::array<Index, N> strides{};
};

/// The same nest in as few loops as possible, at least two, from the outermost to the innermost.
template <std::size_t N>
std::vector<Loop<N>> simplified(std::vector<Loop<N>> loops) {
  std::erase_if(loops, [](const Loop<N>& loop) { return loop.extent == 1; });
  std::sort(loops.begin(), loops.end(), [](const Loop<N>& a, const Loop<N>& b) {
    return std::abs(a.strides[0]) > std::abs(b.strides[0]);
  });
  std::vector<Loop<N>> merged;
  for (Loop<N> loop : loops) {
    const auto continues = [&](Index inner, Index outer) { return inner * loop.extent == outer; };
    if (!merged.empty() && std::ranges::equal(loop.strides, merged.back().strides, continues)) {
      loop.extent *= merged.back().extent;
      merged.pop_back();
    }
    merged.push_back(loop);
  }
  while (merged.size() < 2) merged.insert(merged.begin(), Loop<N>());
  return merged;
}

/// A nest of which two loops, the rows and the columns, are cut into tiles.
template <std::size_t N>
class Tiling {
 public:
  using Offsets = std::array<Index, N>;

  struct Tile {
    Offsets offsets{};
    Index rows = 0;
    Index columns = 0;
    Index first_column = 0;
  };

  /// A loop's place in the nest, and its steps in a tile.
  struct Cut {
    std::size_t loop;
    Index steps;
  };

  /// Cuts the last two loops. A step of the nest stands for `cost` elements of work.
  Tiling(const std::vector<Loop<N>>& loops, Index tile_rows, Index tile_columns, Index cost = 1)
      : Tiling(loops, {loops.size() - 2, tile_rows}, {loops.size() - 1, tile_columns}, cost) {}

  Tiling(std::vector<Loop<N>> loops, Cut rows, Cut columns, Index cost)
      : loops_(std::move(loops)),
        row_loop_(rows.loop),
        column_loop_(columns.loop),
        rows_(loops_[row_loop_]),
        columns_(loops_[column_loop_]),
        tile_rows_(std::clamp<Index>(rows_.extent, 1, rows.steps)),
        tile_columns_(std::clamp<Index>(columns_.extent, 1, columns.steps)),
        tile_cost_(tile_rows_ * tile_columns_ * cost) {
    cut(loops_[row_loop_], tile_rows_);
    cut(loops_[column_loop_], tile_columns_);
    for (const Loop<N>& loop : loops_) tiles_ *= loop.extent;
  }

  const Offsets& row_strides() const { return rows_.strides; }
  const Offsets& column_strides() const { return columns_.strides; }

  /// Calls `visit(tile, next)` for every tile, on the context's threads. The thread will most
  /// likely come to `next` after it. The first tile follows the last.
  template <class Visit>
  void walk(const Context& context, const Visit& visit) const {
    walk_tasks(context, [&] { return std::cref(visit); });
  }

  /// The same, where each task has a visitor of its own from `make_visitor()`, which may keep what
  /// one tile leaves for the next.
  template <class MakeVisitor>
  void walk_tasks(const Context& context, const MakeVisitor& make_visitor) const {
    parallel_ranges(context, tiles_, tile_cost_, [&](Index begin, Index end) {
      auto visit = make_visitor();
      const std::size_t last = loops_.size() - 1;
      std::array<Index, kMaxLoops> index{};
      Offsets offsets{};
      for (Index rest = begin, i = std::ssize(loops_) - 1; i >= 0; --i) {
        index[i] = rest % loops_[i].extent;
        rest /= loops_[i].extent;
        shift(offsets, loops_[i], index[i]);
      }
      const auto here = [&] {
        const Index column = index[column_loop_] * tile_columns_;
        return Tile{offsets, std::min(tile_rows_, rows_.extent - index[row_loop_] * tile_rows_),
                    std::min(tile_columns_, columns_.extent - column), column};
      };
      for (Index number = begin; number < end; ++number) {
        const Tile tile = here();
        for (std::size_t i = last; i <= last; --i) {
          shift(offsets, loops_[i], 1);
          if (++index[i] < loops_[i].extent) break;
          shift(offsets, loops_[i], -index[i]);
          index[i] = 0;
        }
        visit(tile, here());
      }
    });
  }

  /// The same as `visit(offsets, rows, columns)`.
  template <class Visit>
  void for_each_tile(const Context& context, const Visit& visit) const {
    walk(context,
         [&](const Tile& tile, const Tile&) { visit(tile.offsets, tile.rows, tile.columns); });
  }

 private:
  /// Each of two tensors may block two axes, and each block adds a loop.
  static constexpr std::size_t kMaxLoops = kMaxRank + 4;

  static void cut(Loop<N>& loop, Index tile) {
    loop.extent = ceil_div(loop.extent, tile);
    for (Index& stride : loop.strides) stride *= tile;
  }

  static void shift(Offsets& offsets, const Loop<N>& loop, Index steps) {
    for (std::size_t i = 0; i < N; ++i) offsets[i] += loop.strides[i] * steps;
  }

  std::vector<Loop<N>> loops_;
  std::size_t row_loop_;
  std::size_t column_loop_;
  Loop<N> rows_;
  Loop<N> columns_;
  Index tile_rows_;
  Index tile_columns_;
  Index tile_cost_;
  Index tiles_ = 1;
};

}  // namespace gradine
