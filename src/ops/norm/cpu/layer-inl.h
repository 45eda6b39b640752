// The microkernels of layer and RMS norm.
#include "ops/norm/cpu/passes-inl.h"

#if defined(GRADINE_OPS_NORM_LAYER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADINE_OPS_NORM_LAYER_INL_H
#undef GRADINE_OPS_NORM_LAYER_INL_H
#else
#define GRADINE_OPS_NORM_LAYER_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {

using norm::LayerRows;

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

template <class S, class T = Wide<S>>
void layer_forward(const LayerRows<T>& rows, const T* bias, double epsilon, void* y) {
  const auto* const x = static_cast<const S*>(rows.x);
  const Index size = rows.columns;
  const auto prepare = [=](Index row) GRADINE_INLINE {
    const S* const own = x + row * size;
    const T center = rows.centered
                         ? norm::center_of(widened_element(own[0]), widened_element(own[size / 3]),
                                           widened_element(own[2 * size / 3]))
                         : 0;
    const auto [sum, squares] = sum_side_by_side<1, false, S>(own, nullptr, size, 0, center);
    const norm::Moments moments{static_cast<double>(size), center, rows.centered ? sum : 0,
                                squares};
    const auto affine = norm::normalizer<T>(
        moments.mean(), norm::inverse_deviation_of(moments.variance(), epsilon), 0);
    rows.mean[row] = affine.center;
    rows.inverse_deviation[row] = affine.slope;
    return affine;
  };
  prepare_and_map(rows, prepare, [=](Index row, Affine<T> affine) GRADINE_INLINE {
    cover_row<T>(size, [&](Index j, Index count) GRADINE_INLINE {
      const auto unit = mapped(load_widened(x + row * size + j, count), affine);
      store_narrowed(hn::MulAdd(unit, load(rows.scale + j, count), load(bias + j, count)),
                     static_cast<S*>(y) + row * size + j, count);
    });
  });
}

template <class S, class T = Wide<S>>
void layer_backward(const LayerRows<T>& rows, const void* gradient, void* dx) {
  const auto* const x = static_cast<const S*>(rows.x);
  const auto* const dy = static_cast<const S*>(gradient);
  const Index size = rows.columns;
  const auto scaled = [=](Index row, Index j, Index count) GRADINE_INLINE {
    return load_widened(dy + row * size + j, count) * load(rows.scale + j, count);
  };
  const auto prepare = [=](Index row) GRADINE_INLINE {
    const T mean = rows.mean[row];
    const auto [sum, product] = sum_row<T, 2>(size, [&](Index j, Index count) GRADINE_INLINE {
      const auto g = scaled(row, j, count);
      return std::array{g, g * (load_widened(x + row * size + j, count) - splat(mean))};
    });
    return norm::differentiator({rows.centered ? sum : 0, product}, size, mean,
                                rows.inverse_deviation[row]);
  };
  prepare_and_map(rows, prepare, [=](Index row, Affine<T> affine) GRADINE_INLINE {
    cover_row<T>(size, [&](Index j, Index count) GRADINE_INLINE {
      const auto rest = mapped(load_widened(x + row * size + j, count), affine);
      store_narrowed(hn::MulAdd(scaled(row, j, count), splat(affine.gain), rest),
                     static_cast<S*>(dx) + row * size + j, count);
    });
  });
}

template <class S, class T = Wide<S>>
void layer_parameters(const LayerRows<T>& rows, const void* gradient, T* dscale, T* dbias) {
  const auto* const x = static_cast<const S*>(rows.x);
  const auto* const dy = static_cast<const S*>(gradient);
  std::fill_n(dscale, rows.columns, 0);
  std::fill_n(dbias, rows.columns, 0);
  add_columns(rows.rows, rows.columns, dbias, dscale,
              [=](Index i, Index j, Index count) GRADINE_INLINE {
                const Index row = i * rows.step;
                const Index at = row * rows.columns + j;
                const auto deviation = load_widened(x + at, count) - splat(rows.mean[row]);
                return std::array{load_widened(dy + at, count),
                                  deviation * splat(rows.inverse_deviation[row])};
              });
}

}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
