#pragma once

#include <array>

#include "core/index.h"
#include "ops/norm/moments.h"
#include "runtime/isa.h"

namespace gradine::norm {

/// Rows that are walked side by side. Memory gives several distant streams half as much again as
/// one, and with two inputs, rows at a stride of 4 KiB still fit the eight ways of an L1 set.
inline constexpr int kStreams = 4;

/// `rows` rows of `columns` elements that lie `stride` apart.
struct Panel {
  Index rows;
  Index columns;
  Index stride;
};

/// The most columns of a panel that has coefficients for each: four rows of them take half of L1.
inline constexpr Index kMostColumns = 1024;

/// A pass walks several of these in step, so they must not begin in one set of the cache.
template <class T>
struct alignas(kCacheLine) Row : std::array<T, kMostColumns + 9 * kCacheLine / sizeof(T)> {};

/// An `Affine` for each column. Where dy goes back through a rectifier, that took
/// (x - center)·gate_slope + gate_offset.
template <class T>
struct Columns {
  Row<T> center;
  Row<T> slope;
  Row<T> offset;
  Row<T> gain;
  Row<T> gate_slope;
  Row<T> gate_offset;
};

/// The activations that the microkernels apply themselves, since a pass of their own would cost
/// more than their arithmetic.
enum class Rectifier : std::uint8_t { none, relu, relu6 };

/// In f64 they are not worth their code, and the rectifier must be none.
template <class T>
inline constexpr bool kHasRectifiers = sizeof(T) == 4;

/// A panel to map. `other` is what the gain multiplies, and may be null. `out` may be either input.
template <class T>
struct Mapping {
  const T* x;
  const T* other;
  T* out;
  Panel panel;
  /// Whether `out` outgrows the caches, and so takes non-temporal stores.
  bool non_temporal;
};

/// Rows that are each normalised on their own: every `step`th of a dense matrix. `scale` has a
/// value a column, and the statistics have one for each row of the matrix.
template <class T>
struct LayerRows {
  Index rows;
  Index columns;
  Index step;
  /// If not, the mean is taken to be 0, and does not depend on x.
  bool centered;
  const T* x;
  const T* scale;
  T* mean;
  T* inverse_deviation;
};

/// The sums are those of u and of u·(x - center), where u is dy, or if that is null, x - center.
template <class T>
struct Kernels {
  /// Adds each column's sums to `sums` and `products`.
  void (*sum_columns)(const T* x, const T* dy, Panel panel, const T* centers, T* sums, T* products);
  /// The same after taking dy back through a rectifier.
  void (*sum_gated)(const T* x, const T* dy, Panel panel, const Columns<T>& columns, Rectifier,
                    T* sums, T* products) = nullptr;
  /// Sums the whole panel.
  Slopes (*sum_runs)(const T* x, const T* dy, Panel panel, T center);

  /// Maps, and rectifies the result.
  void (*map_columns)(const Mapping<T>&, const Columns<T>& columns, Rectifier);
  /// Maps after taking `other` back through a rectifier.
  void (*map_gated)(const Mapping<T>&, const Columns<T>& columns, Rectifier) = nullptr;
  /// Row `i` takes `affines[i * step]`.
  void (*map_runs)(const Mapping<T>&, const Affine<T>* affines, Index step);

  // In these, no output may overlap an input.
  /// Sets the statistics and `y`.
  void (*layer_forward)(const LayerRows<T>& rows, const T* bias, double epsilon, T* y);
  void (*layer_backward)(const LayerRows<T>& rows, const T* dy, T* dx);
  /// Sets these rows' part of the parameters' gradients.
  void (*layer_parameters)(const LayerRows<T>& rows, const T* dy, T* dscale, T* dbias);

  static const Kernels& get(Isa isa);
};

}  // namespace gradine::norm
