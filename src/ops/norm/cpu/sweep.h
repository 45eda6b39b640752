// The passes over the data that batch and group norm are made of. Forward, `moments` sums each
// tile, and `map` applies an `Affine` for each channel that was made of those sums. Backward,
// `slopes` and `map` do the same for the gradient. A fused norm has its activation in the same
// passes: forward in `activate`, and backward as a `Gate`, which computes the activation's argument
// again from x.
#pragma once

#include "core/cache.h"
#include "cpu/engines/map_kernels.h"
#include "ops/norm/cpu/tiles.h"

namespace gradine::norm {

/// A function of the normalised values, or its gradient. The microkernel is null if there is none.
template <class T>
struct Activation {
  MapKernel<T>* microkernel = nullptr;
  MapConstants constants{};
  /// The same function, if the norm's own microkernels have it.
  Rectifier rectifier = Rectifier::none;

  bool needs_own_pass() const { return microkernel != nullptr && rectifier == Rectifier::none; }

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
  /// Where the activation's gradient is kept, if it is no rectifier and so needs a pass of its own.
  T* result = nullptr;
};

template <class T>
class Sweep {
 public:
  Sweep(const Extents& whole, Isa isa) : tiles(whole), kernels_(&Kernels<T>::get(isa)) {}

  void moments(const Scope& scope, const T* x, Moments* partials) const {
    tiles.for_tiles(scope, false, [&](const NormTile& tile) {
      const T* const from = x + tile.offset;
      const Index second = tile.rows / 3 * tiles.stride() + tile.positions / 3;
      const Index third = 2 * tile.rows / 3 * tiles.stride() + 2 * tile.positions / 3;
      prefetch(partials + tile.partial, tile.channels * sizeof(Moments));
      Row<T> centers;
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

  /// `means` is [sets, channels]. If the gate has a `result`, that is set to dy after the
  /// activation's gradient.
  void slopes(const Scope& scope, const T* x, const T* dy, const T* means, const Gate<T>& gate,
              Slopes* partials) const {
    tiles.for_tiles(scope, false, [&](const NormTile& tile) {
      if (gate.result != nullptr) {
        map_tile(tile, {x, nullptr, gate.result, {}, false}, gate.affines);
        apply(tile, gate.gradient, dy, gate.result);
      }
      sum(tile, x + tile.offset, (gate.result != nullptr ? gate.result : dy) + tile.offset,
          means + tile.coefficient, gate,
          [&](Index c, const Slopes& sums) { partials[tile.partial + c] = sums; });
    });
  }

  /// `affines` is [sets, channels], `dy` may be null, and `out` may be either input. If the gate is
  /// a ReLU or ReLU6, `dy` goes back through it on the way; any other gate must have been applied
  /// to `dy` already. Each thread goes backwards, to begin with what the pass before left in its
  /// cache.
  void map(const Scope& scope, const T* x, const T* dy, const Affine<T>* affines, T* out,
           const Gate<T>& gate = {}) const {
    const Mapping<T> whole{x, dy, out, {}, non_temporal(scope.context, x, dy, out)};
    tiles.for_tiles(scope, true, [&](const NormTile& tile) {
      map_tile(tile, whole, affines, gate.gradient.rectifier, gate.affines);
    });
  }

  /// Maps channels-last data in the same way, and activates the result.
  void activate(const Context& context, const T* x, const T* addend, const Affine<T>* affines,
                const Activation<T>& activation, T* out) const {
    const bool again = activation.needs_own_pass();
    const Mapping<T> whole{x, addend, out, {}, !again && non_temporal(context, x, addend, out)};
    tiles.for_tiles({context}, true, [&](const NormTile& tile) {
      map_tile(tile, whole, affines, activation.rectifier);
      if (again) apply(tile, activation, nullptr, out);
    });
  }

  Tiles<T> tiles;

 private:
  using NormTile = typename Tiles<T>::NormTile;

  static const T* moved(const T* data, Index by) { return data != nullptr ? data + by : nullptr; }

  /// Whether to write `out` with non-temporal stores. One that is also an input has its lines in
  /// the cache anyway.
  bool non_temporal(const Context& context, const T* x, const T* other, const T* out) const {
    return out != x && out != other &&
           outgrows_cache(tiles.bytes() * (other != nullptr ? 3 : 2), thread_count(context));
  }

  /// Gives each column of the tile's folded row this member of its channel's affine.
  void spread(const NormTile& tile, const Affine<T>* affines, T Affine<T>::* member,
              Row<T>& row) const {
    tiles.spread(tile, row, [&](Index c) { return affines[tile.coefficient + c].*member; });
  }

  void spread_gate(const NormTile& tile, const Affine<T>* affines, Columns<T>& columns) const {
    spread(tile, affines, &Affine<T>::slope, columns.gate_slope);
    spread(tile, affines, &Affine<T>::offset, columns.gate_offset);
  }

  /// Calls `keep(c, sums)` for each of the tile's channels. The pointers are the tile's own.
  template <class Keep>
  void sum(const NormTile& tile, const T* x, const T* dy, const T* centers, const Gate<T>& gate,
           const Keep& keep) const {
    if (tiles.by_columns()) return sum_columns(tile, x, dy, centers, gate, keep);
    for (Index c = 0; c < tile.channels; ++c) {
      const Index at = c * tiles.extents().positions;
      keep(c, kernels_->sum_runs(x + at, moved(dy, at), tiles.runs_of(tile), centers[c]));
    }
  }

  template <class Keep>
  void sum_columns(const NormTile& tile, const T* x, const T* dy, const T* centers,
                   const Gate<T>& gate, const Keep& keep) const {
    const Index fold = tiles.fold_of(tile);
    const Index width = tile.channels * tile.positions;
    const Rectifier rectifier = gate.gradient.rectifier;
    Columns<T> columns;
    Row<T> sums;
    Row<T> products;
    tiles.spread(tile, columns.center, [&](Index c) { return centers[c]; });
    if (rectifier != Rectifier::none) spread_gate(tile, gate.affines, columns);
    std::fill_n(sums.data(), fold * width, 0);
    std::fill_n(products.data(), fold * width, 0);
    tiles.for_panels(tile, [&](Index at, Panel panel) {
      if (rectifier == Rectifier::none) {
        kernels_->sum_columns(x + at, moved(dy, at), panel, columns.center.data(), sums.data(),
                              products.data());
      } else {
        kernels_->sum_gated(x + at, dy + at, panel, columns, rectifier, sums.data(),
                            products.data());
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

  /// Without `gates`, the rectifier is applied to the result. With them, this is a gradient: the
  /// rectifier followed those maps of x, and `other`, which is dy, goes back through it.
  void map_tile(const NormTile& tile, const Mapping<T>& whole, const Affine<T>* affines,
                Rectifier rectifier = Rectifier::none, const Affine<T>* gates = nullptr) const {
    const auto part = [&](Index offset, Panel panel) {
      const Index at = tile.offset + offset;
      return Mapping<T>{whole.x + at, moved(whole.other, at), whole.out + at, panel,
                        whole.non_temporal};
    };
    if (!tiles.by_columns()) return map_runs(tile, affines + tile.coefficient, part);
    const bool gated = gates != nullptr && rectifier != Rectifier::none;
    Columns<T> columns;
    spread(tile, affines, &Affine<T>::center, columns.center);
    spread(tile, affines, &Affine<T>::slope, columns.slope);
    spread(tile, affines, &Affine<T>::offset, columns.offset);
    if (whole.other != nullptr) spread(tile, affines, &Affine<T>::gain, columns.gain);
    if (gated) spread_gate(tile, gates, columns);
    tiles.for_panels(tile, [&](Index offset, Panel panel) {
      (gated ? kernels_->map_gated : kernels_->map_columns)(part(offset, panel), columns,
                                                            rectifier);
    });
  }

  /// Maps planar data, several runs of positions side by side: those of one channel in several
  /// rows, or where the rows are too few, those of several channels in one row.
  template <class Part>
  void map_runs(const NormTile& tile, const Affine<T>* affines, const Part& part) const {
    const Index positions = tiles.extents().positions;
    if (tile.rows < kStreams) {
      for (Index row = 0; row < tile.rows; ++row) {
        kernels_->map_runs(part(row * tiles.stride(), {tile.channels, tile.positions, positions}),
                           affines, 1);
      }
    } else {
      for (Index c = 0; c < tile.channels; ++c) {
        kernels_->map_runs(part(c * positions, tiles.runs_of(tile)), affines + c, 0);
      }
    }
  }

  /// Replaces a channels-last tile of `z` with the function of it and of `dy`.
  void apply(const NormTile& tile, const Activation<T>& function, const T* dy, T* z) const {
    const Index joined = tile.channels == tiles.stride() ? tile.rows : 1;
    for (Index row = 0; row < tile.rows; row += joined) {
      const Index at = tile.offset + row * tiles.stride();
      function({z + at, moved(dy, at)}, z + at, joined * tile.channels);
    }
  }

  const Kernels<T>* kernels_;
};

}  // namespace gradine::norm
