#pragma once

#include "core/index.h"
#include "ops/norm/moments.h"
#include "simd/isa.h"

namespace gradine::norm {

/// Rows that are summed side by side. Memory gives several distant streams half as much again as
/// one, and with two inputs, rows at a stride of 4 KiB still fit the eight ways of an L1 set.
inline constexpr int kStreams = 4;

/// `rows` rows of `columns` elements that lie `stride` apart.
struct Panel {
  Index rows;
  Index columns;
  Index stride;
};

/// Rows that are each normalised on their own: every `step`th of a dense matrix. `scale` has a
/// value a column, and the statistics have one for each row of the matrix.
template <class T>
struct LayerRows {
  Index rows;
  Index columns;
  Index step;
  const T* x;
  const T* scale;
  T* mean;
  T* inverse_deviation;
};

/// In the first four, `dy` may be null. The sums are those of u and of u·(x - center), where u is
/// dy if there is one and otherwise x - center. No output may overlap an input.
template <class T>
struct Kernels {
  /// Adds each column's sums to `sums` and `products`.
  void (*sum_columns)(const T* x, const T* dy, Panel panel, const T* centers, T* sums, T* products);
  /// Sums the whole panel.
  Slopes (*sum_runs)(const T* x, const T* dy, Panel panel, T center);
  void (*map_columns)(const T* x, const T* dy, Index size, const Affine<T*>& columns, T* out);
  void (*map_run)(const T* x, const T* dy, Index size, const Affine<T>& affine, T* out);

  /// Sets the statistics and `y`.
  void (*layer_forward)(const LayerRows<T>& rows, const T* bias, double epsilon, T* y);
  void (*layer_backward)(const LayerRows<T>& rows, const T* dy, T* dx);
  /// Sets these rows' part of the parameters' gradients.
  void (*layer_parameters)(const LayerRows<T>& rows, const T* dy, T* dscale, T* dbias);

  static const Kernels& get(Isa isa);
};

}  // namespace gradine::norm
