#pragma once

#include <array>

#include "core/index.h"
#include "cpu/simd/storage.h"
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

/// An `Affine` for each column. Where dy goes back through an activation, that took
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

/// The activations that the microkernels apply themselves, which saves them a pass of their own.
enum class Builtin : std::uint8_t { none, relu, relu6, silu };

/// In f64 they are not worth their code, and the builtin must be none.
template <class T>
inline constexpr bool kHasBuiltins = sizeof(T) == 4;

/// Whether the gradient is quicker to compute again than to keep.
constexpr bool is_rectifier(Builtin builtin) {
  return builtin == Builtin::relu || builtin == Builtin::relu6;
}

/// A panel to map. `other` is what the gain multiplies, and may be null. `out` may be either input.
struct Mapping {
  const void* x;
  const void* other;
  void* out;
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
  const void* x;
  const T* scale;
  T* mean;
  T* inverse_deviation;
};

/// The sums are those of u and of u·(x - center), where u is dy, or if that is null, x - center.
template <class T>
struct Kernels {
  /// The type behind each `void*`: `T`, or a 16-bit type that is converted in registers.
  DType storage;

  /// Sets `count` centers, each to the `center_of` three values. From one center to the next, the
  /// three addresses move on by `step` elements.
  void (*centers)(const std::array<const void*, 3>& samples, Index step, Index count, T* centers);
  /// Adds each column's sums to `sums` and `products`.
  void (*sum_columns)(const void* x, const void* dy, Panel panel, const T* centers, T* sums,
                      T* products);
  /// The same after taking `other`, which is dy, back through an activation. Unless that is a
  /// rectifier, `out` is set to the result.
  void (*sum_gated)(const Mapping&, const Columns<T>& columns, Builtin, T* sums,
                    T* products) = nullptr;
  /// Sums the whole panel.
  Slopes (*sum_runs)(const void* x, const void* dy, Panel panel, T center);

  /// Maps, and activates the result.
  void (*map_columns)(const Mapping&, const Columns<T>& columns, Builtin);
  /// Maps after taking `other` back through a rectifier.
  void (*map_gated)(const Mapping&, const Columns<T>& columns, Builtin) = nullptr;
  /// Row `i` takes `affines[i * step]`.
  void (*map_runs)(const Mapping&, const Affine<T>* affines, Index step);

  // In these, no output may overlap an input.
  /// Sets the statistics and `y`.
  void (*layer_forward)(const LayerRows<T>& rows, const T* bias, double epsilon, void* y);
  void (*layer_backward)(const LayerRows<T>& rows, const void* dy, void* dx);
  /// Sets these rows' part of the parameters' gradients.
  void (*layer_parameters)(const LayerRows<T>& rows, const void* dy, T* dscale, T* dbias);

  /// Those for data of the type `storage` if there are any, and otherwise those for `T`.
  static const Kernels& get(Isa isa, DType storage = dtype_of<T>());
};

}  // namespace gradine::norm
