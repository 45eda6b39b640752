#include "ops/conv/cpu/winograd/tile_grid.h"

namespace gradine {
namespace {

/// A tile's first input along one axis, and a bit for each of its inputs that exists.
struct TileSide {
  TileSide(const WindowAxis& axis, Index step, Index tile) {
    const Index d = axis.dilation;
    first = axis.input_at(d == 1 ? tile * step : tile / d * d * step + tile % d, 0);
    const Index count = step + axis.kernel - 1;
    const Index spacing = TileGrid::spacing(axis);
    inside = (1U << count) - 1;
    if (first >= 0 && first + (count - 1) * spacing < axis.in) return;
    for (int i = 0; i < count; ++i) {
      if (const Index at = first + i * spacing; at < 0 || at >= axis.in) inside ^= 1U << i;
    }
  }

  Index first;
  std::uint8_t inside;
};

}  // namespace

TileGrid::TileGrid(const Buffer& data, const Window& window, Index step)
    : data_(data),
      window_(window),
      step_(step),
      counts_{data.shape()[0], window[0].out, count_along(window[1], step),
              count_along(window[2], step)} {}

Index TileGrid::count_along(const WindowAxis& axis, Index step) {
  const Index span = axis.dilation * step;
  return axis.out / span * axis.dilation + std::min(axis.out % span, axis.dilation);
}

void TileGrid::list(Index first, Index depth_tap, std::span<WinogradTile> tiles) const {
  const Dims& strides = data_.strides();
  Dims place = unravel(first, counts_);
  for (auto tile = tiles.begin(); tile != tiles.end(); advance(place, counts_)) {
    const Index depth = window_[0].input_at(place[1], window_[0].kernel > 1 ? depth_tap : 0);
    const TileSide height(window_[1], step_, place[2]);
    const Index row = place[0] * strides[0] + depth * strides[2] + height.first * strides[3];
    const std::uint8_t rows = depth >= 0 && depth < window_[0].in ? height.inside : 0;
    for (Index column = place[3]; column < counts_[3] && tile != tiles.end(); ++column) {
      const TileSide width(window_[2], step_, column);
      *tile++ = {row + width.first * strides[4], rows, width.inside};
    }
    place[3] = counts_[3] - 1;
  }
}

std::span<WinogradTile> TileGrid::list(const TileBlock& block, Index depth_tap,
                                       TileList& tiles) const {
  list(block.first, depth_tap, std::span(tiles).first(block.count));
  if (block.skipped.none()) return std::span(tiles).first(block.count);
  std::size_t kept = 0;
  for (Index t = 0; t < block.count; ++t) {
    if (!block.skipped[t]) tiles[kept++] = tiles[t];
  }
  return std::span(tiles).first(kept);
}

Index TileGrid::queue_prefetch(const Run& run, const Block& tiles, PrefetchQueue& queue) const {
  const Index element = size_of(data_.dtype());
  const Index rows = step_ * window_[1].stride;
  const Index pitch = data_.strides()[3];
  Index bytes = 0;
  for (Index first = tiles.first, count = 0; first < tiles.first + tiles.count; first += count) {
    count = std::min(counts_[3] - first % counts_[3], tiles.first + tiles.count - first);
    WinogradTile tile{};
    list(first, 0, {&tile, 1});
    // The first rows of x are the last of the tiles above.
    const Index start = tile.offset + (window_[1].kernel - 1) * pitch;
    for (Index row = 0; row < rows; ++row) {
      const Index begin = std::clamp<Index>(start + row * pitch, 0, data_.count());
      const Index length =
          std::min(count * step_ * column_stride(), data_.count() - begin) * element;
      queue.add(run.at(data_, begin), length);
      bytes += length;
    }
  }
  return bytes;
}

}  // namespace gradine
