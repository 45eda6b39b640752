#include "cpu/engines/transposition.h"

#include <cmath>
#include <numeric>

namespace gradine {
namespace {

/// This gives f32 runs of four lines on both sides.
constexpr Index kTransposedBytes = 16 << 10;
/// Rows are widened to this, which halves the cost of their ends.
constexpr Index kRowBytes = 8 * kCacheLine;
/// A tile is written in bands of rows. Ordinary stores want theirs to stay in L1. Streamed ones
/// take most tiles whole, so that each line of the source is read once.
constexpr Index kBandBytes = 4 << 10;
constexpr Index kStreamedBandBytes = 64 << 10;
/// Rows that follow one another are collected until they have this many.
constexpr Index kFewestBytes = 4 * kCacheLine;
/// Runs of more bytes need no help. Shorter rows are better written whole.
constexpr Index kLongRun = 1 << 10;
/// Narrower matrices are interleaved, by `TileCopy`.
constexpr Index kNarrowest = 5;

Index side_of_tile(Index cell) {
  return std::bit_ceil(static_cast<unsigned>(std::sqrt(kTransposedBytes / cell)));
}

}  // namespace

/// The loops of the rows or of the columns, from the innermost.
struct Transposition::Chain {
  /// The tensor in which they are contiguous.
  std::size_t tensor;
  std::vector<Loop<2>> loops{};
  Index cells = 1;
  /// Of the outermost loop, in a tile.
  Index steps = 1;
  /// Whether each tile is one stretch of this tensor.
  bool compact = false;

  /// Takes the loop that continues the run of memory, if one of `free` does.
  bool extend(std::vector<Loop<2>>& free, Index run) {
    const auto next = std::ranges::find_if(free, [&](const Loop<2>& loop) {
      return loop.extent > 1 && loop.strides[tensor] == cells * run;
    });
    if (next == free.end()) return false;
    cells *= next->extent;
    loops.push_back(*next);
    free.erase(next);
    return true;
  }

  Index period() const { return cells / loops.back().extent; }

  /// Gives a tile about `wanted` cells, and a multiple of `line` if that is near.
  void cut(Index wanted, Index line) {
    const Index unit = line / std::gcd(line, period());
    steps = cells < 2 * wanted
                ? loops.back().extent
                : round_up(ceil_div(wanted, period()), unit * period() <= wanted ? unit : 1);
  }

  /// The bytes from a tile's corner to its cells from `first` on, in the other tensor.
  std::vector<Index> starts(Index first, Index element_size) const {
    std::vector<Index> all;
    for (Index cell = first; cell < steps * period(); ++cell) {
      const Index step = floor_div(cell, period());
      Index offset = step * loops.back().strides[1 - tensor];
      for (Index rest = cell - step * period(); const Loop<2>& loop : loops) {
        offset += rest % loop.extent * loop.strides[1 - tensor];
        rest /= loop.extent;
      }
      all.push_back(offset * element_size);
    }
    return all;
  }
};

struct Transposition::TransposedTile {
  const std::byte* from;
  std::byte* to;
  Index rows;
  Index columns;
  Index first_column;
  /// The next tile's columns, of which `fetched` have been asked for.
  Lines<const std::byte> next;
  Index next_columns;
  Index next_bytes;
  Index fetched = 0;

  /// Keeps the next tile as far along as this one is at row `end`.
  void fetch_up_to(Index end) {
    for (; fetched * rows < end * next_columns; ++fetched) {
      prefetch(next.data + next.starts[fetched], next_bytes);
    }
  }
};

std::optional<Transposition> Transposition::of(std::vector<Loop<2>> loops, const TileCopy& copy) {
  Index run = 1;
  if (loops.back().strides == std::array<Index, 2>{1, 1}) {
    run = loops.back().extent;
    loops.pop_back();
  }
  const Index cell = run * copy.from_size();
  Chain rows{kFrom};
  Chain columns{kTo};
  if (cell > kLongRun || !rows.extend(loops, run) || !columns.extend(loops, run)) return {};

  const Index side = side_of_tile(cell);
  const auto grow = [&](Chain& chain) { return chain.cells < side && chain.extend(loops, run); };
  for (bool grown = true; grown;) {
    grown = rows.cells < columns.cells ? grow(rows) || grow(columns) : grow(columns) || grow(rows);
  }
  if (run == 1 && std::min(rows.cells, columns.cells) < kNarrowest) return {};
  // A compact source fits L1 without conflicts, and gains more from staying there.
  rows.compact = rows.cells < 2 * side && columns.loops.front().strides[kFrom] == rows.cells * run;
  const Index wide = rows.compact ? side : std::max(side, kRowBytes / cell);
  while (columns.cells < wide && columns.extend(loops, run)) continue;

  // The lines at the ends of a row cannot be streamed, so a short one that ends within a line is
  // joined with the next: by the next loop if that is free, and else by writing it whole.
  const Index line = kCacheLine / std::gcd(kCacheLine, cell);
  const Index widest = std::max(side, kLongRun / cell);
  const bool ragged = columns.cells <= widest && columns.cells % line != 0;
  const bool whole = ragged && !columns.extend(loops, run);
  // Where one side is short, the other makes up for it. Short rows leave room in a streamed band
  // for long runs of the source.
  const Index volume = kTransposedBytes / cell;
  const Index tall = columns.cells < 2 * side ? kStreamedBandBytes / kTransposedBytes * side : side;
  rows.cut(std::max(tall, volume / columns.cells), line);
  columns.cut(whole ? widest : std::clamp(volume / rows.cells, wide, widest), line);
  return Transposition(copy, run, rows, columns, std::move(loops));
}

Transposition::Transposition(const TileCopy& copy, Index run, const Chain& rows,
                             const Chain& columns, std::vector<Loop<2>> outer)
    : copy_(copy),
      run_(run),
      cell_(run * copy.from_size()),
      row_period_(rows.period()),
      column_period_(columns.period()),
      all_columns_(columns.cells),
      lead_(ceil_div(kCacheLine, run * copy.to_size())),
      row_starts_(rows.starts(0, copy.to_size())),
      column_starts_(columns.starts(-lead_, copy.from_size())),
      rows_align_(std::ranges::all_of(row_starts_, [](Index at) { return at % kCacheLine == 0; })),
      along_target_(tiles_of(outer, rows, columns, run, kTo)),
      along_source_(tiles_of(std::move(outer), rows, columns, run, kFrom)) {
  // A band takes whole lines from each column. Only tiles that follow another have a lead.
  const Index own = columns.steps * column_period_;
  const Index row = cell_ * (own < all_columns_ ? lead_ + own : own);
  const Index line = ceil_div(kCacheLine, cell_);
  const Index most = kStreamedBandBytes / row;
  const Index tall = most < line ? most : most / line * line;
  short_band_ = std::min(round_up(ceil_div(kBandBytes, row), line), tall);
  const Index height =
      rows.compact ? short_band_ : std::clamp<Index>(std::ssize(row_starts_), short_band_, tall);
  for (Index i = 0; i < height; ++i) band_.push_back(i * row);
}

Tiling<2> Transposition::tiles_of(std::vector<Loop<2>> loops, const Chain& rows,
                                  const Chain& columns, Index run, std::size_t along) {
  const std::size_t row = loops.size() + (along == kFrom ? 1 : 0);
  const std::size_t column = loops.size() + (along == kFrom ? 0 : 1);
  loops.resize(loops.size() + 2);
  loops[row] = rows.loops.back();
  loops[column] = columns.loops.back();
  return {std::move(loops),
          {row, rows.steps},
          {column, columns.steps},
          run * rows.period() * columns.period()};
}

void Transposition::move(TransposedTile& tile) const {
  for (Index first = 0, end = 0; first < tile.rows; first = end) {
    end = std::min(tile.rows, first + short_band_);
    tile.fetch_up_to(end);
    copy_.kernels().transpose({tile.from + first * cell_, &column_starts_[lead_]},
                              {tile.to, &row_starts_[first]}, end - first, tile.columns, cell_);
  }
}

/// A line that a row shares with a distant one cannot be streamed, so it will be read.
void Transposition::fetch_shared_lines(const TransposedTile& tile, Index first, Index end,
                                       Index bytes) const {
  for (Index row = first; row < end; ++row) {
    const std::byte* const to = tile.to + row_starts_[row];
    const bool follows = row > first && row_starts_[row] - row_starts_[row - 1] == bytes;
    const bool joins = row + 1 < end && row_starts_[row + 1] - row_starts_[row] == bytes;
    if (!follows && past_line(to) > 0) prefetch(to, 1);
    if (!joins && past_line(to + bytes) > 0) prefetch(to + bytes, 1);
  }
}

/// To stream whole lines, a row leaves the line in which it ends to what follows it: the next row
/// if tiles are as wide as the matrix, and else the next tile, which transposes its lead again.
void Transposition::write_through_buffer(TransposedTile& tile, bool non_temporal) const {
  alignas(kCacheLine) std::array<std::byte, kStreamedBandBytes> buffer;
  const bool aligned = rows_align_ && past_line(tile.to) == 0;
  const bool takes = non_temporal && tile.first_column > 0 && !aligned;
  const bool leaves = non_temporal && tile.first_column + tile.columns < all_columns_;
  const Index lead = takes ? lead_ : 0;
  const Index row_bytes = tile.columns * run_ * copy_.to_size();
  const bool whole = tile.columns == all_columns_;
  const int shift = std::countr_zero(static_cast<unsigned>(copy_.to_size()));

  for (Index first = 0, end = 0; first < tile.rows; first = end) {
    end = std::min(tile.rows, first + (non_temporal ? std::ssize(band_) : short_band_));
    if (non_temporal && whole && !aligned) fetch_shared_lines(tile, first, end, row_bytes);
    copy_.kernels().transpose({tile.from + first * cell_, &column_starts_[lead_ - lead]},
                              {buffer.data(), band_.data()}, end - first, lead + tile.columns,
                              cell_);
    for (Index row = first, left = 0; row < end; ++row) {
      std::byte* const to = tile.to + row_starts_[row];
      const Index taken = takes ? past_line(to) : whole ? left : 0;
      const Index bytes = taken + row_bytes;
      const bool joins =
          whole && row + 1 < end && row_starts_[row + 1] - row_starts_[row] == row_bytes;
      left = joins && bytes < kFewestBytes ? bytes
             : joins || leaves             ? past_line(to + row_bytes)
                                           : 0;
      if (left == bytes) continue;
      tile.fetch_up_to(row + 1);
      copy_.run(&buffer[band_[row - first] + lead * cell_ - (taken >> shift) * copy_.from_size()],
                to - taken, (bytes - left) >> shift, non_temporal);
    }
  }
}

void Transposition::operator()(const Context& context, const std::byte* from, std::byte* to,
                               bool non_temporal) const {
  const Tiling<2>& tiling = non_temporal ? along_source_ : along_target_;
  tiling.walk(context, [&](const Tiling<2>::Tile& now, const Tiling<2>::Tile& next) {
    TransposedTile tile{
        .from = from + now.offsets[kFrom] * copy_.from_size(),
        .to = to + now.offsets[kTo] * copy_.to_size(),
        .rows = now.rows * row_period_,
        .columns = now.columns * column_period_,
        .first_column = now.first_column * column_period_,
        .next = {from + next.offsets[kFrom] * copy_.from_size(), &column_starts_[lead_]},
        .next_columns = next.columns * column_period_,
        .next_bytes = next.rows * row_period_ * cell_};
    copy_.only_moves() && !non_temporal ? move(tile) : write_through_buffer(tile, non_temporal);
  });
}

}  // namespace gradine
