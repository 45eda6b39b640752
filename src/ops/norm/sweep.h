// The passes over the data that batch and group norm are made of.
//
// A tensor is seen as [sets, rows, channels, positions], and has sums and coefficients for each set
// and channel. A set is the whole batch, or one image. Channels-last has one position a row.
#pragma once

#include <numeric>
#include <optional>

#include "core/parallel.h"
#include "core/streamer.h"
#include "ops/norm/kernels.h"
#include "simd/map.h"

namespace gradine::norm {

struct Extents {
  Index sets;
  Index rows;
  Index channels;
  Index positions;
};

/// A function of the normalised values, or its gradient. The leaf is null if there is none.
template <class T>
struct Activation {
  MapLeaf<T>* leaf = nullptr;
  MapConstants constants{};

  void operator()(const std::array<const T*, 2>& inputs, T* out, Index size) const {
    leaf({inputs.data(), &out, size, constants});
  }
};

/// Takes dy back through the activation that followed the map `affines` of x. Data must be
/// channels-last.
template <class T>
struct Gate {
  const Affine<T>* affines = nullptr;
  Activation<T> gradient{};
};

/// Cuts a tensor into tiles by its shape alone. Vectors run along a channel's positions where there
/// are many. Otherwise they run along whole rows, and each column gets its channel's coefficients.
template <class T>
class Sweep {
 public:
  Sweep(const Extents& whole, Isa isa)
      : kernels_(&Kernels<T>::get(isa)),
        whole_(whole),
        by_columns_(whole.positions < (whole.rows < kFewRows ? kLine : kLongRun)),
        tile_(by_columns_ ? tile_of_columns(whole) : tile_of_runs(whole)),
        grid_{whole.sets, ceil_div(whole.rows, tile_.rows),
              ceil_div(whole.channels, tile_.channels),
              ceil_div(whole.positions, tile_.positions)} {}

  const Extents& extents() const { return whole_; }
  /// How many partial sums each set and channel has, and how many there are in all.
  Index parts() const { return grid_[1] * grid_[3]; }
  Index partial_count() const { return whole_.sets * parts() * whole_.channels; }

  /// Joins the partial sums of one set and channel, in a fixed order.
  template <class Sums>
  Sums total(const Sums* partials, Index set, Index channel) const {
    Sums sums;
    for (Index part = set * parts(); part < (set + 1) * parts(); ++part) {
      sums += partials[part * whole_.channels + channel];
    }
    return sums;
  }

  void moments(const Context& context, const T* x, Moments* partials) const {
    for_tiles(context, false, [&](const Tile& tile) {
      const T* const from = x + tile.offset;
      const Index second = tile.rows / 3 * stride() + tile.positions / 3;
      const Index third = 2 * tile.rows / 3 * stride() + 2 * tile.positions / 3;
      Row centers;
      for (Index c = 0; c < tile.channels; ++c) {
        const T* const values = from + c * whole_.positions;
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
    for_tiles(context, false, [&](const Tile& tile) {
      sum(tile, x + tile.offset, dy + tile.offset, means + tile.coefficient, gate,
          [&](Index c, const Slopes& sums) { partials[tile.partial + c] = sums; });
    });
  }

  /// `affines` is [sets, channels], and `dy` may be null. Each thread goes backwards, to begin with
  /// what the pass before left in its cache.
  void map(const Context& context, const T* x, const T* dy, const Affine<T>* affines, T* out,
           const Gate<T>& gate = {}) const {
    const bool streams = outgrows_cache(bytes() * (dy != nullptr ? 3 : 2), thread_count(context));
    for_tiles(context, true, [&](const Tile& tile) {
      Streamer streamer(streams);
      Gated gated(*this, tile, gate);
      // Has `leaf` map `size` elements from `at` on.
      const auto apply = [&](auto leaf, Index at, Index size, const auto& coefficients) {
        const std::array<const void*, 2> inputs{x + at, moved(dy, at)};
        T* const room = streamer.room(out + at, size, inputs);
        leaf(x + at, gated(x + at, moved(dy, at), size), size, coefficients, room);
      };
      const Affine<T>* const own = affines + tile.coefficient;
      by_columns_ ? map_columns(tile, own, dy != nullptr, apply) : map_runs(tile, own, apply);
    });
  }

  /// Maps channels-last x, adds the addend if there is one, and activates the sum. `out` may be
  /// either input.
  void activate(const Context& context, const T* x, const Affine<T>* affines, MapLeaf<T>* add,
                const T* addend, const Activation<T>& activation, T* out) const {
    const bool streams =
        out != x && out != addend &&
        outgrows_cache(bytes() * (addend != nullptr ? 3 : 2), thread_count(context));
    for_tiles(context, true, [&](const Tile& tile) {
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

 private:
  /// The most columns in a tile: four rows of coefficients then take half of L1 in f32.
  static constexpr Index kColumns = 1024;
  /// Elements in a cache line, and so in the widest vector.
  static constexpr Index kLine = kCacheLine / sizeof(T);
  /// Work for each column pays from this many rows on, and is lost in that of `kManyRows`.
  static constexpr Index kFewRows = 16;
  static constexpr Index kManyRows = 128;
  /// From this length on, a run or a row outweighs the work at its ends.
  static constexpr Index kLongRun = 128;

  /// A pass walks a dozen of these in step, so they must not begin in one set of the cache.
  struct alignas(kCacheLine) Row : std::array<T, kColumns + 9 * kLine> {};

  struct Tile {
    Index rows;
    Index channels;
    Index positions;
    /// Where it begins among the elements, the coefficients and the partial sums.
    Index offset;
    Index coefficient;
    Index partial;
  };

  /// The coefficients of each column of a tile's folded row.
  struct Columns : Affine<T*> {
    Columns(const Tile& tile, Index fold, const Affine<T>* affines, bool has_gain) {
      const auto column = [&](Row& row, T Affine<T>::* member) {
        spread(tile, fold, row, [&](Index c) { return affines[c].*member; });
        return row.data();
      };
      this->center = column(rows[0], &Affine<T>::center);
      this->slope = column(rows[1], &Affine<T>::slope);
      this->offset = column(rows[2], &Affine<T>::offset);
      if (has_gain) this->gain = column(rows[3], &Affine<T>::gain);
    }
    Columns(const Columns&) = delete;

    std::array<Row, 4> rows;
  };

  /// A gate for the folded rows of one tile. Without a gate, dy passes as it is.
  class Gated {
   public:
    Gated(const Sweep& sweep, const Tile& tile, const Gate<T>& gate)
        : kernels_(sweep.kernels_), gate_(gate) {
      if (gate.affines != nullptr)
        columns_.emplace(tile, sweep.fold_of(tile), gate.affines + tile.coefficient, false);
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

  Index bytes() const { return whole_.sets * whole_.rows * stride() * Index{sizeof(T)}; }

  static Extents tile_of_columns(const Extents& whole) {
    const Index positions = std::max<Index>(whole.positions, 1);
    const Index channels = std::clamp<Index>(whole.channels, 1, kColumns / positions);
    const Index rows = std::max(kManyRows, kTaskElements / (channels * positions));
    return {1, round_up(even_part(whole.rows, rows), kLine), channels, positions};
  }

  static Extents tile_of_runs(const Extents& whole) {
    const Index rows = std::clamp<Index>(whole.rows, 1, kStreams);
    const Index positions = even_part(whole.positions, kTaskElements / rows);
    const Index runs = kTaskElements / positions;
    const Index channels = even_part(whole.channels, std::min(runs / rows, kColumns));
    return {1, runs / channels / rows * rows, channels, positions};
  }

  static const T* moved(const T* data, Index by) { return data != nullptr ? data + by : nullptr; }

  Index stride() const { return whole_.channels * whole_.positions; }

  template <class Visit>
  void for_tiles(const Context& context, bool backwards, const Visit& visit) const {
    const Index count = grid_.product();
    const Index size = std::min(tile_.rows, whole_.rows) * tile_.channels * tile_.positions;
    const Index share = ceil_div(count, thread_count(context));
    const auto mirrored = [&](Index i) {
      return std::min(count, i - i % share + share) - 1 - i % share;
    };
    parallel_ranges(context, count, size, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) visit(tile_at(backwards ? mirrored(i) : i));
    });
  }

  Tile tile_at(Index number) const {
    const Dims index = unravel(number, grid_);
    const Index set = index[0];
    const Index row = index[1] * tile_.rows;
    const Index channel = index[2] * tile_.channels;
    const Index position = index[3] * tile_.positions;
    return {
        .rows = std::min(tile_.rows, whole_.rows - row),
        .channels = std::min(tile_.channels, whole_.channels - channel),
        .positions = std::min(tile_.positions, whole_.positions - position),
        .offset = (set * whole_.rows + row) * stride() + channel * whole_.positions + position,
        .coefficient = set * whole_.channels + channel,
        .partial = (set * parts() + index[1] * grid_[3] + index[3]) * whole_.channels + channel};
  }

  /// How many of a tile's rows the leaves take as one. Narrow rows are put side by side until they
  /// fill several vectors, and whole ones if there is room.
  Index fold_of(const Tile& tile) const {
    if (tile.channels < whole_.channels) return 1;
    const Index aligned = kLine / std::gcd(stride(), kLine);
    const Index wide = round_up(ceil_div(kLongRun, stride()), aligned);
    return std::min({wide, kColumns / stride(), tile.rows});
  }

  /// Calls `visit(offset, panel)` for the folded rows, and for those that are left over.
  template <class Visit>
  void for_panels(const Tile& tile, Index fold, const Visit& visit) const {
    const Index width = tile.channels * tile.positions;
    const Index rest = tile.rows % fold;
    visit(0, Panel{tile.rows / fold, fold * width, fold * stride()});
    if (rest > 0) visit((tile.rows - rest) * stride(), Panel{1, rest * width, 0});
  }

  /// Gives each column of a folded row the `value` of its channel.
  template <class Value>
  static void spread(const Tile& tile, Index fold, Row& row, const Value& value) {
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

  /// Calls `keep(c, sums)` for each of the tile's channels. The pointers are the tile's own.
  template <class Keep>
  void sum(const Tile& tile, const T* x, const T* dy, const T* centers, const Gate<T>& gate,
           const Keep& keep) const {
    if (by_columns_) return sum_columns(tile, x, dy, centers, gate, keep);
    for (Index c = 0; c < tile.channels; ++c) {
      const Index at = c * whole_.positions;
      keep(c, kernels_->sum_runs(x + at, moved(dy, at), {tile.rows, tile.positions, stride()},
                                 centers[c]));
    }
  }

  template <class Keep>
  void sum_columns(const Tile& tile, const T* x, const T* dy, const T* centers, const Gate<T>& gate,
                   const Keep& keep) const {
    const Index fold = fold_of(tile);
    const Index width = tile.channels * tile.positions;
    Row columns;
    Row sums;
    Row products;
    spread(tile, fold, columns, [&](Index c) { return centers[c]; });
    std::fill_n(sums.data(), fold * width, 0);
    std::fill_n(products.data(), fold * width, 0);
    Gated gated(*this, tile, gate);
    for_panels(tile, fold, [&](Index at, Panel panel) {
      const auto add = [&](const T* from, const T* u, Index rows) {
        kernels_->sum_columns(from, u, {rows, panel.columns, panel.stride}, columns.data(),
                              sums.data(), products.data());
      };
      if (gate.affines == nullptr) return add(x + at, moved(dy, at), panel.rows);
      for (Index row = 0; row < panel.rows; ++row, at += panel.stride) {
        if (const Index ahead = ceil_div(kColumns / 2, panel.columns); row + ahead < panel.rows) {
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
    const Index piece = round_up(even_part(tile.positions, kColumns), kLine);
    for (Index row = 0; row < tile.rows; ++row) {
      for (Index c = 0; c < tile.channels; ++c) {
        const Index at = tile.offset + row * stride() + c * whole_.positions;
        for (Index first = 0; first < tile.positions; first += piece) {
          apply(kernels_->map_run, at + first, std::min(piece, tile.positions - first), affines[c]);
        }
      }
    }
  }

  template <class Apply>
  void map_columns(const Tile& tile, const Affine<T>* affines, bool has_dy,
                   const Apply& apply) const {
    const Index fold = fold_of(tile);
    const Columns columns(tile, fold, affines, has_dy);
    for_panels(tile, fold, [&](Index offset, Panel panel) {
      for (Index row = 0; row < panel.rows; ++row) {
        apply(kernels_->map_columns, tile.offset + offset + row * panel.stride, panel.columns,
              columns);
      }
    });
  }

  const Kernels<T>* kernels_;
  Extents whole_;
  bool by_columns_;
  Extents tile_;
  Shape grid_;
};

}  // namespace gradine::norm
