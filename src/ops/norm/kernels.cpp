#include "ops/norm/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/norm/kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/rectifier-inl.h"
#include "simd/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

using norm::Affine;
using norm::Columns;
using norm::kStreams;
using norm::LayerRows;
using norm::Mapping;
using norm::Panel;
using norm::Rectifier;
using norm::Slopes;

/// Calls `body` with whether there is a `dy`, as a constant.
template <class Body>
HWY_INLINE void with_or_without(const void* dy, const Body& body) {
  dy != nullptr ? body(std::true_type()) : body(std::false_type());
}

/// Calls `body` with a rectifier other than none, as a constant.
template <class Body>
HWY_INLINE void with_rectifier(Rectifier rectifier, const Body& body) {
  rectifier == Rectifier::relu ? body(std::integral_constant<Rectifier, Rectifier::relu>())
                               : body(std::integral_constant<Rectifier, Rectifier::relu6>());
}

template <Rectifier kRectifier, class V>
HWY_INLINE V rectified(V z) {
  if constexpr (kRectifier == Rectifier::none) return z;
  return kRectifier == Rectifier::relu ? relu_of(z) : relu6_of(z);
}

/// Takes dy back through the rectifier of the columns from `j` on.
template <Rectifier kRectifier, class T>
HWY_INLINE Vec<T> gated(Vec<T> dy, Vec<T> deviation, const Columns<T>& columns, Index j,
                        Index count) {
  const auto z = hn::MulAdd(deviation, load(&columns.gate_slope[j], count),
                            load(&columns.gate_offset[j], count));
  return kRectifier == Rectifier::relu ? relu_gradient(z, dy) : relu6_gradient(z, dy);
}

/// Calls `body(first, apart, streams)` for rows `first`, `first + apart`... of which there are
/// `streams`, a constant. Each row comes once.
template <class Body>
HWY_INLINE void for_streams(Index rows, const Body& body) {
  const Index apart = rows / kStreams;
  for (Index row = 0; row < apart; ++row) body(row, apart, std::integral_constant<int, kStreams>());
  for (Index row = apart * kStreams; row < rows; ++row)
    body(row, 0, std::integral_constant<int, 1>());
}

/// Adds u to `sums` and u·v to `products` down each column, where `factors(row, column, count)`
/// returns u and v.
template <class T, class Factors>
HWY_INLINE void add_columns(Index rows, Index columns, T* sums, T* products,
                            const Factors& factors) {
  for_streams(rows, [&](Index first, Index apart, auto streams) GRADINE_INLINE {
    for_vectors<T>(columns, [&](Index j, Index count) GRADINE_INLINE {
      auto sum = zeros<T>();
      auto product = zeros<T>();
      unrolled<streams()>([&](int i) GRADINE_INLINE {
        auto [u, v] = factors(first + i * apart, j, count);
        sum += u;
        product = hn::MulAdd(u, v, product);
      });
      store(load(sums + j, count) + sum, sums + j, count);
      store(load(products + j, count) + product, products + j, count);
    });
  });
}

template <class T>
void sum_columns(const T* x, const T* dy, Panel panel, const T* centers, T* sums, T* products) {
  with_or_without(dy, [&](auto has_dy) GRADINE_INLINE {
    add_columns(panel.rows, panel.columns, sums, products,
                [=](Index row, Index j, Index count) GRADINE_INLINE {
                  const Index at = row * panel.stride + j;
                  const auto deviation = load(x + at, count) - load(centers + j, count);
                  return std::array{has_dy ? load(dy + at, count) : deviation, deviation};
                });
  });
}

template <class T>
void sum_gated(const T* x, const T* dy, Panel panel, const Columns<T>& columns, Rectifier rectifier,
               T* sums, T* products) {
  with_rectifier(rectifier, [&](auto kind) GRADINE_INLINE {
    add_columns(panel.rows, panel.columns, sums, products,
                [=, &columns](Index row, Index j, Index count) GRADINE_INLINE {
                  const Index at = row * panel.stride + j;
                  const auto deviation = load(x + at, count) - load(&columns.center[j], count);
                  return std::array{
                      gated<kind()>(load(dy + at, count), deviation, columns, j, count), deviation};
                });
  });
}

/// The sums of `kRuns` runs that lie `stride` apart.
template <class T, int kRuns, bool kHasDy>
HWY_INLINE Slopes sum_side_by_side(const T* x, const T* dy, Index size, Index stride, T center) {
  const auto sums = sum_row<T, 2>(size, [&](Index j, Index count) GRADINE_INLINE {
    std::array<Vec<T>, 2> terms;
    unrolled<kRuns>([&](int i) GRADINE_INLINE {
      const auto deviation = load(x + i * stride + j, count) - splat(center);
      const auto u = kHasDy ? load(dy + i * stride + j, count) : deviation;
      terms[0] = i == 0 ? u : terms[0] + u;
      terms[1] = i == 0 ? u * deviation : hn::MulAdd(u, deviation, terms[1]);
    });
    return terms;
  });
  return {sums[0], sums[1]};
}

template <class T>
Slopes sum_runs(const T* x, const T* dy, Panel panel, T center) {
  Slopes sums;
  with_or_without(dy, [&](auto has_dy) GRADINE_INLINE {
    for_streams(panel.rows, [&](Index first, Index apart, auto streams) GRADINE_INLINE {
      const Index at = first * panel.stride;
      sums += sum_side_by_side<T, streams(), has_dy()>(x + at, has_dy ? dy + at : dy, panel.columns,
                                                       apart * panel.stride, center);
    });
  });
  return sums;
}

template <class T>
HWY_INLINE Vec<T> mapped(Vec<T> x, const Affine<T>& affine) {
  return hn::MulAdd(x - splat(affine.center), splat(affine.slope), splat(affine.offset));
}

/// Sets the output to `value(row, x, other, column, count)`, which gets that row of each input.
/// `kStreams` distant rows take turns, a piece at a time. The cuts fall on lines of the output, so
/// that all pieces but the first and the last can be streamed.
template <class T, class Value>
HWY_INLINE void map_panel(const Mapping<T> mapping, const Value& value) {
  // Short turns keep memory busiest, and long ones cost least in the cache.
  const Index piece =
      (mapping.streams ? kMostDeferredBytes / 2 : 12 * kCacheLine) / Index{sizeof(T)};
  const bool shadowed = shadows(mapping.out, mapping.x) || shadows(mapping.out, mapping.other);
  const Writing writing = !mapping.streams ? Writing::cached
                          : shadowed       ? Writing::deferred
                                           : Writing::streamed;
  const Panel panel = mapping.panel;
  const Index apart = ceil_div(panel.rows, kStreams);
  for (Index first = 0; first < apart; ++first) {
    for (Index cut = 0, next = 0; cut < panel.columns; cut = next) {
      next = cut + 2 * piece <= panel.columns ? cut + piece : panel.columns;
      for (Index row = first; row < panel.rows; row += apart) {
        const Index at = row * panel.stride;
        const T* const x = mapping.x + at;
        const T* const other = mapping.other != nullptr ? mapping.other + at : nullptr;
        T* const out = mapping.out + at;
        const Index past = past_line(out) / Index{sizeof(T)};
        write_row(
            out, std::max<Index>(cut - past, 0), next < panel.columns ? next - past : next, writing,
            [&](Index j, Index count) GRADINE_INLINE { return value(row, x, other, j, count); });
      }
    }
  }
}

template <class T>
HWY_INLINE Vec<T> mapped_columns(Vec<T> deviation, const Columns<T>& columns, Index j,
                                 Index count) {
  return hn::MulAdd(deviation, load(&columns.slope[j], count), load(&columns.offset[j], count));
}

template <class T, Rectifier kRectifier>
HWY_NOINLINE void map_rectified(const Mapping<T>& mapping, const Columns<T>& columns) {
  with_or_without(mapping.other, [&](auto has_other) GRADINE_INLINE {
    map_panel(mapping, [&](Index, const T* x, const T* other, Index j, Index count) GRADINE_INLINE {
      auto z =
          mapped_columns(load(x + j, count) - load(&columns.center[j], count), columns, j, count);
      if (has_other) z = hn::MulAdd(load(other + j, count), load(&columns.gain[j], count), z);
      return rectified<kRectifier>(z);
    });
  });
}

template <class T>
void map_columns(const Mapping<T>& mapping, const Columns<T>& columns, Rectifier rectifier) {
  if (rectifier == Rectifier::none) return map_rectified<T, Rectifier::none>(mapping, columns);
  if constexpr (norm::kHasRectifiers<T>) {
    with_rectifier(rectifier,
                   [&](auto kind) GRADINE_INLINE { map_rectified<T, kind()>(mapping, columns); });
  }
}

template <class T>
void map_gated(const Mapping<T>& mapping, const Columns<T>& columns, Rectifier rectifier) {
  with_rectifier(rectifier, [&](auto kind) GRADINE_INLINE {
    map_panel(mapping, [&](Index, const T* x, const T* dy, Index j, Index count) GRADINE_INLINE {
      const auto deviation = load(x + j, count) - load(&columns.center[j], count);
      return hn::MulAdd(gated<kind()>(load(dy + j, count), deviation, columns, j, count),
                        load(&columns.gain[j], count),
                        mapped_columns(deviation, columns, j, count));
    });
  });
}

template <class T>
void map_runs(const Mapping<T>& mapping, const Affine<T>* affines, Index step) {
  with_or_without(mapping.other, [&](auto has_other) GRADINE_INLINE {
    map_panel(mapping,
              [&](Index row, const T* x, const T* other, Index j, Index count) GRADINE_INLINE {
                const Affine<T>& affine = affines[row * step];
                const auto z = mapped(load(x + j, count), affine);
                return has_other ? hn::MulAdd(load(other + j, count), splat(affine.gain), z) : z;
              });
  });
}

/// Calls `map(row, prepare(row))` for each row. A row's coefficients come at the end of a long
/// chain of latencies, so several rows' chains are set going before the first is needed.
template <class T, class Prepare, class Map>
HWY_INLINE void prepare_and_map(const LayerRows<T>& rows, const Prepare& prepare, const Map& map) {
  constexpr Index kMostRows = 16;
  constexpr Index kCachedElements = 2048;
  const Index batch = std::clamp<Index>(kCachedElements / (rows.columns + 1), 1, kMostRows);
  std::array<Affine<T>, kMostRows> affines;
  for (Index first = 0; first < rows.rows; first += batch) {
    const Index count = std::min(batch, rows.rows - first);
    for (Index i = 0; i < count; ++i) affines[i] = prepare((first + i) * rows.step);
    for (Index i = 0; i < count; ++i) map((first + i) * rows.step, affines[i]);
  }
}

template <class T>
void layer_forward(const LayerRows<T>& rows, const T* bias, double epsilon, T* y) {
  const Index size = rows.columns;
  const auto prepare = [=](Index row) GRADINE_INLINE {
    const T* const x = rows.x + row * size;
    const T center = norm::center_of(x[0], x[size / 3], x[2 * size / 3]);
    const auto [sum, squares] = sum_side_by_side<T, 1, false>(x, nullptr, size, 0, center);
    const norm::Moments moments{static_cast<double>(size), center, sum, squares};
    const auto affine = norm::normalizer<T>(
        moments.mean(), norm::inverse_deviation_of(moments.variance(), epsilon), 0);
    rows.mean[row] = affine.center;
    rows.inverse_deviation[row] = affine.slope;
    return affine;
  };
  prepare_and_map(rows, prepare, [=](Index row, Affine<T> affine) GRADINE_INLINE {
    cover_row<T>(size, [&](Index j, Index count) GRADINE_INLINE {
      const auto unit = mapped(load(rows.x + row * size + j, count), affine);
      store(hn::MulAdd(unit, load(rows.scale + j, count), load(bias + j, count)),
            y + row * size + j, count);
    });
  });
}

template <class T>
void layer_backward(const LayerRows<T>& rows, const T* dy, T* dx) {
  const Index size = rows.columns;
  const auto scaled = [=](Index row, Index j, Index count) GRADINE_INLINE {
    return load(dy + row * size + j, count) * load(rows.scale + j, count);
  };
  const auto prepare = [=](Index row) GRADINE_INLINE {
    const T mean = rows.mean[row];
    const auto [sum, product] = sum_row<T, 2>(size, [&](Index j, Index count) GRADINE_INLINE {
      const auto g = scaled(row, j, count);
      return std::array{g, g * (load(rows.x + row * size + j, count) - splat(mean))};
    });
    return norm::differentiator({sum, product}, size, mean, rows.inverse_deviation[row]);
  };
  prepare_and_map(rows, prepare, [=](Index row, Affine<T> affine) GRADINE_INLINE {
    cover_row<T>(size, [&](Index j, Index count) GRADINE_INLINE {
      const auto rest = mapped(load(rows.x + row * size + j, count), affine);
      store(hn::MulAdd(scaled(row, j, count), splat(affine.gain), rest), dx + row * size + j,
            count);
    });
  });
}

template <class T>
void layer_parameters(const LayerRows<T>& rows, const T* dy, T* dscale, T* dbias) {
  std::fill_n(dscale, rows.columns, 0);
  std::fill_n(dbias, rows.columns, 0);
  add_columns(
      rows.rows, rows.columns, dbias, dscale, [=](Index i, Index j, Index count) GRADINE_INLINE {
        const Index row = i * rows.step;
        const Index at = row * rows.columns + j;
        const auto deviation = load(rows.x + at, count) - splat(rows.mean[row]);
        return std::array{load(dy + at, count), deviation * splat(rows.inverse_deviation[row])};
      });
}

template <class T>
constexpr norm::Kernels<T> norm_kernels() {
  norm::Kernels<T> table{.sum_columns = sum_columns<T>,
                         .sum_runs = sum_runs<T>,
                         .map_columns = map_columns<T>,
                         .map_runs = map_runs<T>,
                         .layer_forward = layer_forward<T>,
                         .layer_backward = layer_backward<T>,
                         .layer_parameters = layer_parameters<T>};
  if constexpr (norm::kHasRectifiers<T>) {
    table.sum_gated = sum_gated<T>;
    table.map_gated = map_gated<T>;
  }
  return table;
}

template <class T>
constexpr norm::Kernels<T> kNormKernels = norm_kernels<T>();

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine::norm {
GRADINE_EXPORT_KERNELS(Kernels, kNormKernels);
}  // namespace gradine::norm
#endif
