// The copy between two tensors that are contiguous along different axes.
#pragma once

#include <optional>

#include "cpu/engines/tile_copy.h"
#include "cpu/engines/tiling.h"

namespace gradine {

/// Where the strides of a copy's loops stand.
inline constexpr std::size_t kTo = 0;
inline constexpr std::size_t kFrom = 1;

/// Sees any permutation as a stack of matrices. The rows are the source's innermost loops, and the
/// columns the target's, as many as it takes to give both sides runs of several cache lines. A loop
/// that is innermost on both sides makes the matrix's elements, its cells, larger.
class Transposition {
 public:
  /// Nothing if a side has gaps between neighbours, or is too short or too long to gain.
  /// `loops` are simplified.
  static std::optional<Transposition> of(std::vector<Loop<2>> loops, const TileCopy& copy);

  void operator()(const Context& context, const std::byte* from, std::byte* to,
                  bool non_temporal) const;

 private:
  struct Chain;
  struct TransposedTile;

  Transposition(const TileCopy& copy, Index run, const Chain& rows, const Chain& columns,
                std::vector<Loop<2>> outer);

  static Tiling<2> tiles_of(std::vector<Loop<2>> loops, const Chain& rows, const Chain& columns,
                            Index run, std::size_t along);

  void fetch_shared_lines(const TransposedTile& tile, Index first, Index end, Index bytes) const;
  void move(TransposedTile& tile) const;
  void write_through_buffer(TransposedTile& tile, bool non_temporal) const;

  TileCopy copy_;
  /// The elements of a cell, and its bytes in the source.
  Index run_;
  Index cell_;
  /// Tiles cut the outermost loop of the rows and of the columns. A step of it has so many cells.
  Index row_period_;
  Index column_period_;
  Index all_columns_;
  /// The columns that may share a line of the target with a tile's first.
  Index lead_;
  /// In bytes, from a tile's corner: where its rows start in the target, and where the leading
  /// columns and then its own start in the source.
  std::vector<Index> row_starts_;
  std::vector<Index> column_starts_;
  /// Whether all of a tile's rows start on a line if the first does.
  bool rows_align_;
  /// Where the rows of a band start in its buffer, and how many a band has that is not streamed.
  std::vector<Index> band_;
  Index short_band_ = 0;
  /// The same tiles in two orders. The other side turns to new pages at every tile, which holds up
  /// streamed stores least and ordinary ones most.
  Tiling<2> along_target_;
  Tiling<2> along_source_;
};

}  // namespace gradine
