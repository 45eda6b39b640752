// The passes over the data that batch and group norm are made of.
#pragma once

#include <optional>

#include "core/streamer.h"
#include "ops/norm/activation.h"
#include "ops/norm/tiles.h"

namespace gradine::norm {

template <class T>
class Sweep {
 public:
  Sweep(const Extents& whole, Isa isa) : tiles(whole), kernels_(&Kernels<T>::get(isa)) {}

  void moments(const Context& context, const T* x, Moments* partials) const {
    tiles.for_tiles(context, false, [&](const Tile& tile) {
      const T* const from = x + tile.offset;
      const Index second = tile.rows / 3 * tiles.stride() + tile.positions / 3;
      const Index third = 2 * tile.rows / 3 * tiles.stride() + 2 * tile.positions / 3;
      Row centers;
      for (Index c = 0; c < tile.channels; ++c) {
        const T* const values = from + c * tiles.extents().positions;
        centers[c] = center_of(values[0], values[second], values[third]);
      }
      const auto count = static_cast<double>(tile.rows * tile.positions);
      sum(tile, from, nullptr, centers.data(), {}, [&](Index c, const Slopes& sums) {
        partials[tile.partial + c] = {count, centers[c], sums.sum, sums.product};
      });
    });
  }

  /// `means` is [sets, channels].
  void slopes(const Context& context, const T* x, const T* dy, const T* means, const Gate<T>& gate,
              Slopes* partials) const {
    tiles.for_tiles(context, false, [&](const Tile& tile) {
      sum(tile, x + tile.offset, dy + tile.offset, means + tile.coefficient, gate,
          [&](Index c, const Slopes& sums) { partials[tile.partial + c] = sums; });
    });
  }

  /// `affines` is [sets, channels], and `dy` may be null. Each thread goes backwards, to begin with
  /// what the pass before left in its cache.
  void map(const Context& context, const T* x, const T* dy, const Affine<T>* affines, T* out,
           const Gate<T>& gate = {}) const {
    const bool streams =
        outgrows_cache(tiles.bytes() * (dy != nullptr ? 3 : 2), thread_count(context));
    tiles.for_tiles(context, true, [&](const Tile& tile) {
      Streamer streamer(streams);
      Gated gated(*this, tile, gate);
      // Has `leaf` map `size` elements from `at` on.
      const auto apply = [&](auto leaf, Index at, Index size, const auto& coefficients) {
        const std::array<const void*, 2> inputs{x + at, moved(dy, at)};
        T* const room = streamer.room(out + at, size, inputs);
        leaf(x + at, gated(x + at, moved(dy, at), size), size, coefficients, room);
      };
      const Affine<T>* const own = affines + tile.coefficient;
      tiles.by_columns() ? map_columns(tile, own, dy != nullptr, apply)
                         : map_runs(tile, own, apply);
    });
  }

  /// Maps channels-last x, adds the addend if there is one, and activates the sum. `out` may be
  /// either input.
  void activate(const Context& context, const T* x, const Affine<T>* affines, MapLeaf<T>* add,
                const T* addend, const Activation<T>& activation, T* out) const {
    const bool streams =
        out != x && out != addend &&
        outgrows_cache(tiles.bytes() * (addend != nullptr ? 3 : 2), thread_count(context));
    tiles.for_tiles(context, true, [&](const Tile& tile) {
      Streamer streamer(streams);
      Row z;
      map_columns(tile, affines + tile.coefficient, false,
                  [&](auto leaf, Index at, Index size, const auto& columns) {
                    const std::array<const void*, 2> inputs{x + at, moved(addend, at)};
                    T* const room = streamer.room(out + at, size, inputs);
                    leaf(x + at, nullptr, size, columns, z.data());
                    if (addend != nullptr) {
                      Activation<T>{add}({z.data(), addend + at},
                                         activation.leaf != nullptr ? z.data() : room, size);
                    }
                    if (activation.leaf != nullptr) activation({z.data()}, room, size);
                  });
    });
  }

  Tiles<T> tiles;

 private:
  using Row = typename Tiles<T>::Row;
  using Tile = typename Tiles<T>::Tile;
  using Columns = typename Tiles<T>::Columns;

  /// A gate for the folded rows of one tile. Without a gate, dy passes as it is.
  class Gated {
   public:
    Gated(const Sweep& sweep, const Tile& tile, const Gate<T>& gate)
        : kernels_(sweep.kernels_), gate_(gate) {
      if (gate.affines != nullptr)
        columns_.emplace(tile, sweep.tiles.fold_of(tile), gate.affines + tile.coefficient, false);
    }

    const T* operator()(const T* x, const T* dy, Index size) {
      if (!columns_) return dy;
      kernels_->map_columns(x, nullptr, size, *columns_, row_.data());
      gate_.gradient({row_.data(), dy}, row_.data(), size);
      return row_.data();
    }

   private:
    const Kernels<T>* kernels_;
    const Gate<T>& gate_;
    std::optional<Columns> columns_;
    Row row_;
  };

  static const T* moved(const T* data, Index by) { return data != nullptr ? data + by : nullptr; }

  /// Calls `keep(c, sums)` for each of the tile's channels. The pointers are the tile's own.
  template <class Keep>
  void sum(const Tile& tile, const T* x, const T* dy, const T* centers, const Gate<T>& gate,
           const Keep& keep) const {
    if (tiles.by_columns()) return sum_columns(tile, x, dy, centers, gate, keep);
    for (Index c = 0; c < tile.channels; ++c) {
      const Index at = c * tiles.extents().positions;
      keep(c, kernels_->sum_runs(x + at, moved(dy, at), {tile.rows, tile.positions, tiles.stride()},
                                 centers[c]));
    }
  }

  template <class Keep>
  void sum_columns(const Tile& tile, const T* x, const T* dy, const T* centers, const Gate<T>& gate,
                   const Keep& keep) const {
    const Index fold = tiles.fold_of(tile);
    const Index width = tile.channels * tile.positions;
    Row columns;
    Row sums;
    Row products;
    Tiles<T>::spread(tile, fold, columns, [&](Index c) { return centers[c]; });
    std::fill_n(sums.data(), fold * width, 0);
    std::fill_n(products.data(), fold * width, 0);
    Gated gated(*this, tile, gate);
    tiles.for_panels(tile, fold, [&](Index at, Panel panel) {
      const auto add = [&](const T* from, const T* u, Index rows) {
        kernels_->sum_columns(from, u, {rows, panel.columns, panel.stride}, columns.data(),
                              sums.data(), products.data());
      };
      if (gate.affines == nullptr) return add(x + at, moved(dy, at), panel.rows);
      for (Index row = 0; row < panel.rows; ++row, at += panel.stride) {
        if (const Index ahead = ceil_div(Tiles<T>::kColumns / 2, panel.columns);
            row + ahead < panel.rows) {
          for (const T* input : {x, dy})
            prefetch(input + at + ahead * panel.stride, panel.columns * sizeof(T));
        }
        add(x + at, gated(x + at, dy + at, panel.columns), 1);
      }
    });
    for (Index c = 0; c < tile.channels; ++c) {
      Slopes own;
      for (Index first = c * tile.positions; first < fold * width; first += width) {
        for (Index j = first; j < first + tile.positions; ++j) own += {sums[j], products[j]};
      }
      keep(c, own);
    }
  }

  template <class Apply>
  void map_runs(const Tile& tile, const Affine<T>* affines, const Apply& apply) const {
    const Index piece = round_up(even_part(tile.positions, Tiles<T>::kColumns), Tiles<T>::kLine);
    for (Index row = 0; row < tile.rows; ++row) {
      for (Index c = 0; c < tile.channels; ++c) {
        const Index at = tile.offset + row * tiles.stride() + c * tiles.extents().positions;
        for (Index first = 0; first < tile.positions; first += piece) {
          apply(kernels_->map_run, at + first, std::min(piece, tile.positions - first), affines[c]);
        }
      }
    }
  }

  template <class Apply>
  void map_columns(const Tile& tile, const Affine<T>* affines, bool has_dy,
                   const Apply& apply) const {
    const Index fold = tiles.fold_of(tile);
    const Columns columns(tile, fold, affines, has_dy);
    tiles.for_panels(tile, fold, [&](Index offset, Panel panel) {
      for (Index row = 0; row < panel.rows; ++row) {
        apply(kernels_->map_columns, tile.offset + offset + row * panel.stride, panel.columns,
              columns);
      }
    });
  }

  const Kernels<T>* kernels_;
};

}  // namespace gradine::norm
