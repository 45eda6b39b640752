// The passes over the data that batch and group norm are made of. Forward, `moments` sums each
// tile, and `map` applies an `Affine` for each channel that was made of those sums. Backward,
// `slopes` and `map` do the same for the gradient. A fused norm has its activation in the same
// passes: forward in `activate`, and backward as a `Gate`, which computes the activation's argument
// again from x. The data is stored as `T` or in 16 bits, and the arithmetic is in `T`.
#pragma once

#include "core/cache.h"
#include "cpu/engines/map_kernels.h"
#include "cpu/engines/tile_copy.h"
#include "ops/norm/cpu/tiles.h"

namespace gradine::norm {

/// A function of the normalised values, or its gradient. The microkernel is null if there is none.
template <class T>
struct Activation {
  MapKernel<T>* microkernel = nullptr;
  MapConstants constants{};
  /// The same function, if the norm's own microkernels have it.
  Builtin builtin = Builtin::none;

  bool needs_own_pass() const { return microkernel != nullptr && builtin == Builtin::none; }
  /// Whether its results are quicker to keep than to compute again.
  bool is_costly() const { return microkernel != nullptr && !is_rectifier(builtin); }

  void operator()(const std::array<const T*, 2>& inputs, T* out, Index size) const {
    microkernel({inputs.data(), &out, size, constants});
  }
};

/// Takes dy back through the activation that followed the map `affines` of x. Data must be
/// channels-last.
template <class T>
struct Gate {
  const Affine<T>* affines = nullptr;
  Activation<T> gradient{};
  /// Where the activation's gradient is kept, if that is costly.
  void* result = nullptr;
};

template <class T>
class Sweep {
 public:
  /// `wanted` is the type of the caller's data. That of the passes is `storage()`.
  Sweep(const Extents& whole, Isa isa, DType wanted)
      : tiles(whole, Kernels<T>::get(isa, wanted).storage),
        kernels_(&Kernels<T>::get(isa, wanted)),
        wide_kernels_(&Kernels<T>::get(isa)),
        widen_(storage(), dtype_of<T>(), false, isa),
        narrow_(dtype_of<T>(), storage(), false, isa) {}

  /// The type behind each `void*`.
  DType storage() const { return kernels_->storage; }

  void moments(const Scope& scope, const void* x, Moments* partials) const {
    tiles.for_tiles(scope, false, [&](const NormTile& tile) {
      const auto sample = [&](Index thirds) {
        return moved(
            x, tile.offset + thirds * tile.rows / 3 * tiles.stride() + thirds * tile.positions / 3);
      };
      prefetch(partials + tile.partial, tile.channels * sizeof(Moments));
      Row<T> centers;
      kernels_->centers({sample(0), sample(1), sample(2)}, tiles.extents().positions, tile.channels,
                        centers.data());
      const auto count = static_cast<double>(tile.rows * tile.positions);
      sum(tile, {x, nullptr, nullptr, {}, false}, centers.data(), {},
          [&](Index c, const Slopes& sums) {
            partials[tile.partial + c] = {count, centers[c], sums.sum, sums.product};
          });
    });
  }

  /// `means` is [sets, channels]. If the gate has a `result`, that is set to dy after the
  /// activation's gradient.
  void slopes(const Scope& scope, const void* x, const void* dy, const T* means,
              const Gate<T>& gate, Slopes* partials) const {
    tiles.for_tiles(scope, false, [&](const NormTile& tile) {
      sum(tile, {x, dy, gate.result, {}, false}, means + tile.coefficient, gate,
          [&](Index c, const Slopes& sums) { partials[tile.partial + c] = sums; });
    });
  }

  /// `affines` is [sets, channels], `dy` may be null, and `out` may be either input. If the gate is
  /// a ReLU or ReLU6, `dy` goes back through it on the way; any other gate must have been applied
  /// to `dy` already. Each thread goes backwards, to begin with what the pass before left in its
  /// cache.
  void map(const Scope& scope, const void* x, const void* dy, const Affine<T>* affines, void* out,
           const Gate<T>& gate = {}) const {
    const Mapping whole{x, dy, out, {}, non_temporal(scope.context, x, dy, out)};
    const Builtin rectifier = gate.gradient.builtin;
    const auto microkernel = is_rectifier(rectifier) ? kernels_->map_gated : kernels_->map_columns;
    tiles.for_tiles(scope, true, [&](const NormTile& tile) {
      if (!tiles.by_columns()) return map_runs(tile, whole, affines + tile.coefficient);
      Columns<T> columns;
      spread_map(tile, affines, dy != nullptr, columns);
      if (is_rectifier(rectifier)) spread_gate(tile, gate.affines, columns);
      for_parts(tile, whole, [&](const Mapping& part) { microkernel(part, columns, rectifier); });
    });
  }

  /// Maps channels-last data in the same way, and activates the result.
  void activate(const Context& context, const void* x, const void* addend, const Affine<T>* affines,
                const Activation<T>& activation, void* out) const {
    const bool again = activation.needs_own_pass();
    const Mapping whole{x, addend, out, {}, !again && non_temporal(context, x, addend, out)};
    tiles.for_tiles({context}, true, [&](const NormTile& tile) {
      Columns<T> columns;
      spread_map(tile, affines, addend != nullptr, columns);
      for_parts(tile, whole, [&](const Mapping& part) {
        if (!again) return kernels_->map_columns(part, columns, activation.builtin);
        for_wide_pieces(part, [&](const Mapping& piece) {
          wide_kernels_->map_columns(piece, columns, Builtin::none);
          apply(activation, piece);
        });
      });
    });
  }

  Tiles<T> tiles;

 private:
  using NormTile = typename Tiles<T>::NormTile;

  /// The address `by` elements further on. Null stays null.
  template <class Void>
  Void* moved(Void* data, Index by) const {
    using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
    return data != nullptr ? static_cast<Byte*>(data) + by * size_of(storage()) : nullptr;
  }

  Mapping part_of(const Mapping& whole, Index offset, Panel panel) const {
    return {moved(whole.x, offset), moved(whole.other, offset), moved(whole.out, offset), panel,
            whole.non_temporal};
  }

  /// Calls `visit` with each of the tile's panels.
  template <class Visit>
  void for_parts(const NormTile& tile, const Mapping& whole, const Visit& visit) const {
    tiles.for_panels(tile, [&](Index offset, Panel panel) {
      visit(part_of(whole, tile.offset + offset, panel));
    });
  }

  /// Calls `visit` with the same mapping on data of type `T`, which is all that an activation's own
  /// microkernel takes. 16-bit data goes through buffers in L1, a few rows at a time.
  template <class Visit>
  void for_wide_pieces(const Mapping& part, const Visit& visit) const {
    if (std::same_as<T, double> || storage() == dtype_of<T>()) return visit(part);
    constexpr Index kElements = TileCopy::kMaxElements;
    static_assert(kElements >= kMostColumns);
    alignas(kCacheLine) std::array<std::array<std::byte, kElements * sizeof(T)>, 3> buffers;
    const Panel panel = part.panel;
    for (Index first = 0, most = kElements / panel.columns; first < panel.rows; first += most) {
      const Index rows = std::min(most, panel.rows - first);
      const Mapping stored = part_of(part, first * panel.stride, {});
      const auto widen = [&](const void* from, std::byte* to) {
        widen_({static_cast<const std::byte*>(from), panel.stride, 1}, {to, panel.columns, 1}, rows,
               panel.columns);
      };
      widen(stored.x, buffers[0].data());
      if (stored.other != nullptr) widen(stored.other, buffers[1].data());
      visit({buffers[0].data(),
             stored.other != nullptr ? buffers[1].data() : nullptr,
             buffers[2].data(),
             {rows, panel.columns, panel.columns},
             false});
      narrow_({buffers[2].data(), panel.columns, 1},
              {static_cast<std::byte*>(stored.out), panel.stride, 1}, rows, panel.columns);
    }
  }

  /// Whether to write `out` with non-temporal stores. One that is also an input has its lines in
  /// the cache anyway.
  bool non_temporal(const Context& context, const void* x, const void* other,
                    const void* out) const {
    return out != x && out != other &&
           outgrows_cache(tiles.bytes() * (other != nullptr ? 3 : 2), thread_count(context));
  }

  /// Gives each column of the tile's folded row this member of its channel's affine.
  void spread(const NormTile& tile, const Affine<T>* affines, T Affine<T>::* member,
              Row<T>& row) const {
    tiles.spread(tile, row, [&](Index c) { return affines[tile.coefficient + c].*member; });
  }

  void spread_map(const NormTile& tile, const Affine<T>* affines, bool with_gain,
                  Columns<T>& columns) const {
    spread(tile, affines, &Affine<T>::center, columns.center);
    spread(tile, affines, &Affine<T>::slope, columns.slope);
    spread(tile, affines, &Affine<T>::offset, columns.offset);
    if (with_gain) spread(tile, affines, &Affine<T>::gain, columns.gain);
  }

  void spread_gate(const NormTile& tile, const Affine<T>* affines, Columns<T>& columns) const {
    spread(tile, affines, &Affine<T>::slope, columns.gate_slope);
    spread(tile, affines, &Affine<T>::offset, columns.gate_offset);
  }

  /// Calls `keep(c, sums)` for each of the tile's channels. `centers` are the tile's own.
  template <class Keep>
  void sum(const NormTile& tile, const Mapping& whole, const T* centers, const Gate<T>& gate,
           const Keep& keep) const {
    if (tiles.by_columns()) return sum_columns(tile, whole, centers, gate, keep);
    for (Index c = 0; c < tile.channels; ++c) {
      const Mapping runs =
          part_of(whole, tile.offset + c * tiles.extents().positions, tiles.runs_of(tile));
      keep(c, kernels_->sum_runs(runs.x, runs.other, runs.panel, centers[c]));
    }
  }

  template <class Keep>
  void sum_columns(const NormTile& tile, const Mapping& whole, const T* centers,
                   const Gate<T>& gate, const Keep& keep) const {
    const Index fold = tiles.fold_of(tile);
    const Index width = tile.channels * tile.positions;
    Columns<T> columns;
    Row<T> sums;
    Row<T> products;
    if (gate.gradient.needs_own_pass()) {
      spread_map(tile, gate.affines, false, columns);
    } else {
      tiles.spread(tile, columns.center, [&](Index c) { return centers[c]; });
      if (gate.affines != nullptr) spread_gate(tile, gate.affines, columns);
    }
    std::fill_n(sums.data(), fold * width, 0);
    std::fill_n(products.data(), fold * width, 0);
    for_parts(tile, whole, [&](const Mapping& part) {
      add_sums(part, columns, gate.gradient, sums.data(), products.data());
    });
    for (Index c = 0; c < tile.channels; ++c) {
      Slopes own;
      for (Index first = c * tile.positions; first < fold * width; first += width) {
        for (Index j = first; j < first + tile.positions; ++j) own += {sums[j], products[j]};
      }
      keep(c, own);
    }
  }

  /// For a gradient that needs a pass of its own, `columns` map x to the activation's argument.
  void add_sums(const Mapping& part, const Columns<T>& columns, const Activation<T>& gradient,
                T* sums, T* products) const {
    const T* const centers = columns.center.data();
    if (gradient.microkernel == nullptr)
      return kernels_->sum_columns(part.x, part.other, part.panel, centers, sums, products);
    if (!gradient.needs_own_pass())
      return kernels_->sum_gated(part, columns, gradient.builtin, sums, products);
    for_wide_pieces(part, [&](const Mapping& piece) {
      wide_kernels_->map_columns({piece.x, nullptr, piece.out, piece.panel, false}, columns,
                                 Builtin::none);
      apply(gradient, piece);
      wide_kernels_->sum_columns(piece.x, piece.out, piece.panel, centers, sums, products);
    });
  }

  /// Maps planar data, several runs of positions side by side: those of one channel in several
  /// rows, or where the rows are too few, those of several channels in one row.
  void map_runs(const NormTile& tile, const Mapping& whole, const Affine<T>* affines) const {
    const Index positions = tiles.extents().positions;
    if (tile.rows < kStreams) {
      const Panel panel{tile.channels, tile.positions, positions};
      for (Index row = 0; row < tile.rows; ++row)
        kernels_->map_runs(part_of(whole, tile.offset + row * tiles.stride(), panel), affines, 1);
    } else {
      for (Index c = 0; c < tile.channels; ++c) {
        kernels_->map_runs(part_of(whole, tile.offset + c * positions, tiles.runs_of(tile)),
                           affines + c, 0);
      }
    }
  }

  /// Replaces `out` with the function of it, and of `other` if it takes two. The data is of `T`.
  static void apply(const Activation<T>& function, const Mapping& piece) {
    const auto [rows, columns, stride] = piece.panel;
    const auto* const other = static_cast<const T*>(piece.other);
    const Index joined = columns == stride ? rows : 1;
    for (Index row = 0; row < rows; row += joined) {
      T* const z = static_cast<T*>(piece.out) + row * stride;
      function({z, other != nullptr ? other + row * stride : nullptr}, z, joined * columns);
    }
  }

  const Kernels<T>* kernels_;
  const Kernels<T>* wide_kernels_;
  TileCopy widen_;
  TileCopy narrow_;
};

}  // namespace gradine::norm
