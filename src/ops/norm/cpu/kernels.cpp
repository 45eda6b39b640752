#include "ops/norm/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/norm/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"
#include "cpu/simd/rectifier-inl.h"
#include "cpu/simd/row_prefetch.h"
#include "ops/norm/cpu/layer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

using norm::Builtin;
using norm::Columns;
using norm::Mapping;
using norm::Panel;

/// Calls `body` with whether there is a `dy`, as a constant.
template <class Body>
HWY_INLINE void with_or_without(const void* dy, const Body& body) {
  dy != nullptr ? body(std::true_type()) : body(std::false_type());
}

template <Builtin kBuiltin>
using Constant = std::integral_constant<Builtin, kBuiltin>;

/// Calls `body` with a rectifier, as a constant.
template <class Body>
HWY_INLINE void with_rectifier(Builtin rectifier, const Body& body) {
  rectifier == Builtin::relu ? body(Constant<Builtin::relu>()) : body(Constant<Builtin::relu6>());
}

/// The same for any builtin but none.
template <class Body>
HWY_INLINE void with_builtin(Builtin builtin, const Body& body) {
  builtin == Builtin::silu ? body(Constant<Builtin::silu>()) : with_rectifier(builtin, body);
}

/// 1 + e⁻ᶻ in f32, or anything where z is NaN. It takes a fifth fewer operations than `silu_of`
/// does, by errors that a normalised z has anyway: the exponent is rounded once more, and below
/// z = −88.4 the result is infinite, which makes 0 of a SiLU smaller than 4e-37.
template <class V>
HWY_INLINE V sigmoid_divisor(V z) {
  // A sum with this rounds to an integer n, and has the exponent field of 2ⁿ in its low bits.
  const V origin = all<V>(0x1p23 + 127);
  const V power = hn::Min(hn::Max(z * all<V>(-std::numbers::log2e), all<V>(-64)), all<V>(128));
  const V rounded = power + origin;
  const V scale = math::from_bits<V>(hn::ShiftLeft<23>(math::to_bits(rounded)));
  return hn::MulAdd(polynomial<math::kExp2Float>(power - (rounded - origin)), scale, all<V>(1));
}

template <Builtin kBuiltin, class V>
HWY_INLINE V activated(V z) {
  if constexpr (kBuiltin == Builtin::none) return z;
  if constexpr (kBuiltin == Builtin::silu) return z / sigmoid_divisor(z);
  return kBuiltin == Builtin::relu ? relu_of(z) : relu6_of(z);
}

/// Takes dy back through the activation of the columns from `j` on.
template <Builtin kBuiltin, class T>
HWY_INLINE Vec<T> gated(Vec<T> dy, Vec<T> deviation, const Columns<T>& columns, Index j,
                        Index count) {
  const auto z = hn::MulAdd(deviation, load(&columns.gate_slope[j], count),
                            load(&columns.gate_offset[j], count));
  if constexpr (kBuiltin == Builtin::silu) {
    const auto gate = splat<T>(1) / sigmoid_divisor(z);
    return dy * gate * hn::MulAdd(z, splat<T>(1) - gate, splat<T>(1));
  }
  return kBuiltin == Builtin::relu ? relu_gradient(z, dy) : relu6_gradient(z, dy);
}

/// `count` elements from `at` on, of data that is stored as `S`.
template <class S>
HWY_INLINE Vec<Wide<S>> read(const void* data, Index at, Index count) {
  return load_widened(static_cast<const S*>(data) + at, count);
}

template <class S, class T = Wide<S>>
void centers(const std::array<const void*, 3>& samples, Index step, Index size, T* to) {
  Index c = 0;
  for (; step == 1 && c + kLanes<T> <= size; c += kLanes<T>) {
    const auto a = read<S>(samples[0], c, kLanes<T>);
    const auto b = read<S>(samples[1], c, kLanes<T>);
    store(hn::Max(hn::Min(a, b), hn::Min(hn::Max(a, b), read<S>(samples[2], c, kLanes<T>))),
          to + c);
  }
  for (; c < size; ++c) {
    const auto of = [&](const void* data) GRADINE_INLINE {
      return widened_element(static_cast<const S*>(data)[c * step]);
    };
    to[c] = norm::center_of(of(samples[0]), of(samples[1]), of(samples[2]));
  }
}

template <class S, class T = Wide<S>>
void sum_columns(const void* x, const void* dy, Panel panel, const T* centers, T* sums,
                 T* products) {
  const Index ahead = prefetch_distance<S>(panel.columns, panel.stride);
  with_or_without(dy, [&](auto has_dy) GRADINE_INLINE {
    add_columns(panel.rows, panel.columns, sums, products,
                [=](Index row, Index j, Index count) GRADINE_INLINE {
                  const Index at = row * panel.stride + j;
                  prefetch_element<S>(x, at + ahead);
                  if (has_dy) prefetch_element<S>(dy, at + ahead);
                  const auto deviation = read<S>(x, at, count) - load(centers + j, count);
                  return std::array{has_dy ? read<S>(dy, at, count) : deviation, deviation};
                });
  });
}

template <class S, class T = Wide<S>>
void sum_gated(const Mapping& given, const Columns<T>& columns, Builtin builtin, T* sums,
               T* products) {
  const Index ahead = prefetch_distance<S>(given.panel.columns, given.panel.stride);
  with_builtin(builtin, [&](auto kind) GRADINE_INLINE {
    add_columns(given.panel.rows, given.panel.columns, sums, products,
                [=, mapping = given, &columns](Index row, Index j, Index count) GRADINE_INLINE {
                  const Index at = row * mapping.panel.stride + j;
                  prefetch_element<S>(mapping.x, at + ahead);
                  prefetch_element<S>(mapping.other, at + ahead);
                  if (!norm::is_rectifier(kind())) prefetch_element<S>(mapping.out, at + ahead);
                  const auto deviation =
                      read<S>(mapping.x, at, count) - load(&columns.center[j], count);
                  const auto dz = gated<kind()>(read<S>(mapping.other, at, count), deviation,
                                                columns, j, count);
                  if (!norm::is_rectifier(kind()))
                    store_narrowed(dz, static_cast<S*>(mapping.out) + at, count);
                  return std::array{dz, deviation};
                });
  });
}

template <class S, class T = Wide<S>>
Slopes sum_runs(const void* x, const void* dy, Panel panel, T center) {
  Slopes sums;
  with_or_without(dy, [&](auto has_dy) GRADINE_INLINE {
    for_streams(panel.rows, [&](Index first, Index apart, auto streams) GRADINE_INLINE {
      const Index at = first * panel.stride;
      sums += sum_side_by_side<streams(), has_dy()>(
          static_cast<const S*>(x) + at, has_dy ? static_cast<const S*>(dy) + at : nullptr,
          panel.columns, apart * panel.stride, center);
    });
  });
  return sums;
}

/// Sets the output to `value(row, x, other, column, count)`, which gets that row of each input.
/// `kStreams` distant rows take turns, a piece at a time. The cuts fall on lines of the output, so
/// that all pieces but the first and the last can take non-temporal stores.
template <class S, class Value>
HWY_INLINE void map_panel(const Mapping mapping, const Value& value) {
  const Panel panel = mapping.panel;
  const Index apart = ceil_div(panel.rows, kStreams);
  // Short turns keep memory busiest, unless the rows lie badly. Long ones cost least in the cache.
  // A row's last piece can be twice as long as the others, and must still fit to be deferred.
  const bool lie_well = streams_across(apart * panel.stride * sizeof(S));
  const Index streamed_bytes = kMostDeferredBytes / (lie_well ? 4 : 2);
  const Index piece = (mapping.non_temporal ? streamed_bytes : 12 * kCacheLine) / Index{sizeof(S)};
  const Index ahead = prefetch_distance<S>(panel.columns, panel.stride);
  const bool shadowed = shadows(mapping.out, mapping.x) || shadows(mapping.out, mapping.other);
  const Writing writing = !mapping.non_temporal ? Writing::cached
                          : shadowed            ? Writing::deferred
                                                : Writing::streamed;
  for (Index first = 0; first < apart; ++first) {
    for (Index cut = 0, next = 0; cut < panel.columns; cut = next) {
      next = cut + 2 * piece <= panel.columns ? cut + piece : panel.columns;
      for (Index row = first; row < panel.rows; row += apart) {
        const Index at = row * panel.stride;
        const S* const x = static_cast<const S*>(mapping.x) + at;
        const S* const other =
            mapping.other != nullptr ? static_cast<const S*>(mapping.other) + at : nullptr;
        S* const out = static_cast<S*>(mapping.out) + at;
        const Index past = past_line(out) / Index{sizeof(S)};
        for (Index j = cut + ahead; j < next + ahead; j += kLineElements<S>) {
          prefetch_element<S>(x, j);
          if (other != nullptr) prefetch_element<S>(other, j);
        }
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

template <class S, Builtin kBuiltin, class T>
HWY_NOINLINE void map_activated(const Mapping& mapping, const Columns<T>& columns) {
  map_panel<S>(
      mapping, [&](Index, const S* x, const S* other, Index j, Index count) GRADINE_INLINE {
        const auto deviation = load_widened(x + j, count) - load(&columns.center[j], count);
        auto z = mapped_columns(deviation, columns, j, count);
        if (other != nullptr)
          z = hn::MulAdd(load_widened(other + j, count), load(&columns.gain[j], count), z);
        return activated<kBuiltin>(z);
      });
}

template <class S, class T = Wide<S>>
void map_columns(const Mapping& mapping, const Columns<T>& columns, Builtin builtin) {
  if (builtin == Builtin::none) return map_activated<S, Builtin::none>(mapping, columns);
  if constexpr (norm::kHasBuiltins<T>) {
    with_builtin(builtin,
                 [&](auto kind) GRADINE_INLINE { map_activated<S, kind()>(mapping, columns); });
  }
}

template <class S, class T = Wide<S>>
void map_gated(const Mapping& mapping, const Columns<T>& columns, Builtin rectifier) {
  with_rectifier(rectifier, [&](auto kind) GRADINE_INLINE {
    map_panel<S>(mapping, [&](Index, const S* x, const S* dy, Index j, Index count) GRADINE_INLINE {
      const auto deviation = load_widened(x + j, count) - load(&columns.center[j], count);
      return hn::MulAdd(gated<kind()>(load_widened(dy + j, count), deviation, columns, j, count),
                        load(&columns.gain[j], count),
                        mapped_columns(deviation, columns, j, count));
    });
  });
}

template <class S, class T = Wide<S>>
void map_runs(const Mapping& mapping, const Affine<T>* affines, Index step) {
  map_panel<S>(mapping, [&](Index row, const S* x, const S* other, Index j,
                            Index count) GRADINE_INLINE {
    const Affine<T>& affine = affines[row * step];
    const auto z = mapped(load_widened(x + j, count), affine);
    return other != nullptr ? hn::MulAdd(load_widened(other + j, count), splat(affine.gain), z) : z;
  });
}

template <class T>
constexpr auto kNormKernels = by_storage<T>([]<class S>(S) {
  norm::Kernels<T> table{.storage = dtype_of<S>(),
                         .centers = centers<S>,
                         .sum_columns = sum_columns<S>,
                         .sum_runs = sum_runs<S>,
                         .map_columns = map_columns<S>,
                         .map_runs = map_runs<S>,
                         .layer_forward = layer_forward<S>,
                         .layer_backward = layer_backward<S>,
                         .layer_parameters = layer_parameters<S>};
  if constexpr (norm::kHasBuiltins<T>) {
    table.sum_gated = sum_gated<S>;
    table.map_gated = map_gated<S>;
  }
  return table;
});

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine::norm {
GRADINE_EXPORT_KERNELS_BY_STORAGE(Kernels, kNormKernels);
}  // namespace gradine::norm
#endif
