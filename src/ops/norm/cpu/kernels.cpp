#include "ops/norm/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/norm/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/rectifier-inl.h"
#include "ops/norm/cpu/layer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

using norm::Columns;
using norm::Mapping;
using norm::Panel;
using norm::Rectifier;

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

/// Sets the output to `value(row, x, other, column, count)`, which gets that row of each input.
/// `kStreams` distant rows take turns, a piece at a time. The cuts fall on lines of the output, so
/// that all pieces but the first and the last can take non-temporal stores.
template <class T, class Value>
HWY_INLINE void map_panel(const Mapping<T> mapping, const Value& value) {
  const Panel panel = mapping.panel;
  const Index apart = ceil_div(panel.rows, kStreams);
  // Short turns keep memory busiest, unless the rows lie badly. Long ones cost least in the cache.
  // A row's last piece can be twice as long as the others, and must still fit to be deferred.
  const bool lie_well = streams_across(apart * panel.stride * sizeof(T));
  const Index streamed_bytes = kMostDeferredBytes / (lie_well ? 4 : 2);
  const Index piece = (mapping.non_temporal ? streamed_bytes : 12 * kCacheLine) / Index{sizeof(T)};
  const bool shadowed = shadows(mapping.out, mapping.x) || shadows(mapping.out, mapping.other);
  const Writing writing = !mapping.non_temporal ? Writing::cached
                          : shadowed            ? Writing::deferred
                                                : Writing::streamed;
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
