#include "ops/attention/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/attention/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

using attention::MaskRows;
using attention::Scores;

template <class T>
constexpr T kHidden = -std::numeric_limits<T>::infinity();

/// Scales and masks a row of `size` scores, hides the rest of its last vector, and returns the
/// largest. With a NaN that is unspecified, and harmless: the NaN gets into the sum of
/// exponentials.
template <class T, class Term>
HWY_INLINE T mask_row(T* row, Index size, T scale, const Term& term) {
  auto most = splat(kHidden<T>);
  for_vectors<T>(size, [&](Index j, Index count) GRADINE_INLINE {
    auto score = hn::MulAdd(load(row + j), splat(scale), term(j, count));
    if (count < kLanes<T>)
      score = hn::IfThenElse(hn::FirstN(Tag<T>(), count), score, splat(kHidden<T>));
    store(score, row + j);
    most = hn::Max(most, score);
  });
  return hn::GetLane(hn::MaxOfLanes(Tag<T>(), most));
}

/// Replaces the scores with exp(score - most), and returns their sum. A weight far below any
/// rounding error becomes 0, since denormal ones would slow the products down.
template <class T>
HWY_INLINE T exponentiate_row(T* row, Index size, T most) {
  constexpr T kNegligible = T{0.5} * std::numeric_limits<T>::min_exponent;
  auto sum = zeros<T>();
  for (Index j = 0; j < size; j += kLanes<T>) {
    const auto gap = load(row + j) - splat(most);
    const auto weight = hn::IfThenZeroElse(gap < splat(kNegligible), math::bounded_exp(gap));
    store(weight, row + j);
    sum += weight;
  }
  return sum_of_lanes<T>(sum);
}

template <class T>
void softmax(const Scores& scores, T scale, MaskRows<const T> mask, T* products) {
  const auto seen = [&](Index i) { return std::min(scores.columns, scores.first_seen + i); };
  // Each pass goes over a few rows, so that the latency of one's reduction hides behind the next.
  constexpr Index kRows = 4;
  for (Index first = 0; first < scores.rows; first += kRows) {
    const Index end = std::min(first + kRows, scores.rows);
    std::array<T, kRows> values;
    for (Index i = first; i < end; ++i) {
      T* const row = products + i * scores.pitch;
      const T* const terms = mask.data != nullptr ? mask.data + i * mask.row_stride : nullptr;
      const T shared = terms != nullptr ? *terms : 0;
      const T most = terms != nullptr && mask.column_stride != 0
                         ? mask_row(row, seen(i), scale,
                                    [=](Index j, Index count)
                                        GRADINE_INLINE { return load(terms + j, count); })
                         : mask_row(row, seen(i), scale,
                                    [=](Index, Index) GRADINE_INLINE { return splat(shared); });
      values[i - first] = most == kHidden<T> ? 0 : most;
    }
    for (Index i = first; i < end; ++i) {
      const T sum = exponentiate_row(products + i * scores.pitch, seen(i), values[i - first]);
      values[i - first] = sum == 0 ? 0 : 1 / sum;
    }
    for (Index i = first; i < end; ++i) {
      T* const row = products + i * scores.pitch;
      const Index size = seen(i);
      Index j = 0;
      for (; j < size; j += kLanes<T>) store(load(row + j) * splat(values[i - first]), row + j);
      for (; j < scores.columns; j += kLanes<T>) store(zeros<T>(), row + j);
    }
  }
}

template <class T>
void softmax_backward(const Scores& scores, T scale, const T* weights, T* gradient,
                      MaskRows<T> dmask) {
  const Index columns = scores.columns;
  for (Index i = 0; i < scores.rows; ++i, weights += scores.pitch, gradient += scores.pitch) {
    auto sum = zeros<T>();
    for (Index j = 0; j < columns; j += kLanes<T>) {
      sum = hn::MulAdd(load(weights + j), load(gradient + j), sum);
    }
    const auto mean = hn::SumOfLanes(Tag<T>(), sum);
    // A term that all keys share changes no weight, so its gradient stays 0.
    T* const sums = dmask.data != nullptr && dmask.column_stride != 0
                        ? dmask.data + i * dmask.row_stride
                        : nullptr;
    for_vectors<T>(columns, [&](Index j, Index count) GRADINE_INLINE {
      const auto dscore = load(weights + j) * (load(gradient + j) - mean);
      store(dscore * splat(scale), gradient + j);
      if (sums != nullptr) store(load(sums + j, count) + dscore, sums + j, count);
    });
  }
}

template <class T>
constexpr attention::Kernels<T> kAttentionKernels{softmax<T>, softmax_backward<T>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine::attention {
GRADINE_EXPORT_KERNELS(Kernels, kAttentionKernels);
}  // namespace gradine::attention
#endif
