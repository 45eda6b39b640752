// Each kernel is written once for both ways in which lines can lie. Its parts are functions of a
// `Place`: a vector of elements, and the lines that they belong to.
#include "ops/softmax/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/softmax/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"
#include "cpu/simd/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

using softmaxes::Lines;

template <class T>
using PerLine = std::array<T, Lines::kMost>;

template <bool kAcross>
struct Place {
  Index offset;
  Index line;
  Index count;

  template <class T>
  HWY_INLINE Vec<T> operator()(const T* elements) const {
    return load(elements + offset, count);
  }
  template <class T>
  HWY_INLINE Vec<T> of_line(const T* values) const {
    return kAcross ? load(values + line, count) : splat(values[line]);
  }
};

using Along = Place<false>;
using Across = Place<true>;

/// Sets `to[i]` to `value(i, count)`, which may read `to`: the last vector, which may overlap the
/// one before it, is computed first.
template <class T, class Value>
HWY_INLINE void update_row(Index size, T* to, const Value& value) {
  const Index count = std::min(size, kLanes<T>);
  const Index last = size - count;
  const auto tail = value(last, count);
  for (Index i = 0; i < last; i += kLanes<T>) store(value(i, kLanes<T>), to + i);
  store(tail, to + last, count);
}

/// Sets each element of `out` to `value(place)`, which may read `out`.
template <class T, class Value>
HWY_INLINE void map_lines(Lines lines, T* out, const Value& value) {
  if (lines.stride == 1) {
    for (Index line = 0, at = 0; line < lines.count; ++line, at += lines.size) {
      update_row(lines.size, out + at, [&](Index i, Index count) GRADINE_INLINE {
        return value(Along{at + i, line, count});
      });
    }
    return;
  }
  for (Index at = 0; at < lines.size * lines.stride; at += lines.stride) {
    update_row(lines.count, out + at, [&](Index line, Index count) GRADINE_INLINE {
      return value(Across{at + line, line, count});
    });
  }
}

/// Sums `term(place)` along each line. A term may be asked for twice, and counts once.
template <class T, class Term>
HWY_INLINE void sum_lines(Lines lines, T* sums, const Term& term) {
  if (lines.stride == 1) {
    for (Index line = 0; line < lines.count; ++line) {
      sums[line] = sum_row<T, 1>(lines.size, [&](Index i, Index count) GRADINE_INLINE {
        return std::array{term(Along{line * lines.size + i, line, count})};
      })[0];
    }
    return;
  }
  constexpr Index kBlock = 256;
  std::fill_n(sums, lines.count, 0);
  for (Index first = 0; first < lines.size; first += kBlock) {
    PerLine<T> block{};
    for (Index i = first; i < std::min(lines.size, first + kBlock); ++i) {
      update_row(lines.count, block.data(), [&](Index line, Index count) GRADINE_INLINE {
        const Across place{i * lines.stride + line, line, count};
        return place.of_line(block.data()) + term(place);
      });
    }
    for (Index line = 0; line < lines.count; ++line) sums[line] += block[line];
  }
}

/// With a NaN the result is unspecified, and harmless: the NaN gets into the sum of exponentials.
template <class T>
T max_of_row(const T* x, Index size) {
  if (size < kLanes<T>) return *std::max_element(x, x + size);
  auto most = load(x + size - kLanes<T>);
  for (Index i = 0; i + kLanes<T> < size; i += kLanes<T>) most = hn::Max(most, load(x + i));
  return hn::GetLane(hn::MaxOfLanes(Tag<T>(), most));
}

template <class T>
void find_maxima(Lines lines, const T* x, T* maxima) {
  if (lines.stride == 1) {
    for (Index line = 0; line < lines.count; ++line) {
      maxima[line] = max_of_row(x + line * lines.size, lines.size);
    }
    return;
  }
  std::copy_n(x, lines.count, maxima);
  for (Index i = 1; i < lines.size; ++i) {
    update_row(lines.count, maxima, [&](Index line, Index count) GRADINE_INLINE {
      return hn::Max(load(maxima + line, count), load(x + i * lines.stride + line, count));
    });
  }
}

/// Sets each line's maximum and the sum of exp(x - maximum), whose terms go to `terms` unless that
/// is null.
template <class T>
HWY_NOINLINE void sum_exponentials(Lines lines, const T* x, T* maxima, T* sums, T* terms) {
  find_maxima(lines, x, maxima);
  sum_lines(lines, sums, [=](auto at) GRADINE_INLINE {
    const auto term = exp_of(at(x) - at.of_line(maxima));
    if (terms != nullptr) store(term, terms + at.offset, at.count);
    return term;
  });
}

template <class T>
void softmax(Lines lines, const T* x, const T* weights, T floor, T* y) {
  PerLine<T> maxima;
  PerLine<T> factors;
  PerLine<T> floors;
  sum_exponentials(lines, x, maxima.data(), factors.data(), y);
  for (Index line = 0; line < lines.count; ++line) {
    const T weight = weights != nullptr ? weights[line] : 1;
    factors[line] = weight / factors[line];
    floors[line] = weight * floor;
  }
  map_lines(lines, y, [&](auto at) GRADINE_INLINE {
    return hn::MulSub(at(y), at.of_line(factors.data()), at.of_line(floors.data()));
  });
}

template <class T>
void log_sums(Lines lines, const T* x, T* maxima, T* logs) {
  sum_exponentials<T>(lines, x, maxima, logs, nullptr);
  update_row(lines.count, logs, [=](Index line, Index count) GRADINE_INLINE {
    return log_of(load(logs + line, count));
  });
}

/// The maximum and the logarithm are subtracted in turn, since their sum would lose the latter
/// where logits are large.
template <class T>
void log_softmax(Lines lines, const T* x, T* y) {
  PerLine<T> maxima;
  PerLine<T> logs;
  log_sums(lines, x, maxima.data(), logs.data());
  map_lines(lines, y, [&](auto at) GRADINE_INLINE {
    return at(x) - at.of_line(maxima.data()) - at.of_line(logs.data());
  });
}

template <class T>
void softmax_backward(Lines lines, const T* y, const T* dy, T* dx) {
  PerLine<T> sums;
  sum_lines(lines, sums.data(), [=](auto at) GRADINE_INLINE { return at(y) * at(dy); });
  map_lines(lines, dx,
            [&](auto at) GRADINE_INLINE { return at(y) * (at(dy) - at.of_line(sums.data())); });
}

template <class T>
void log_softmax_backward(Lines lines, const T* y, const T* dy, T* dx) {
  PerLine<T> sums;
  sum_lines(lines, sums.data(), [=](auto at) GRADINE_INLINE { return at(dy); });
  map_lines(lines, dx, [&](auto at) GRADINE_INLINE {
    return hn::NegMulAdd(exp_of(at(y)), at.of_line(sums.data()), at(dy));
  });
}

template <class T>
void mean_gaps(Lines lines, const T* x, const T* maxima, T* gaps) {
  const T share = T{1} / lines.size;
  sum_lines(lines, gaps,
            [=](auto at) GRADINE_INLINE { return (at.of_line(maxima) - at(x)) * splat(share); });
}

template <class T>
constexpr softmaxes::Kernels<T> kSoftmaxKernels{softmax<T>,          log_softmax<T>,
                                                softmax_backward<T>, log_softmax_backward<T>,
                                                log_sums<T>,         mean_gaps<T>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine::softmaxes {
GRADINE_EXPORT_KERNELS(Kernels, kSoftmaxKernels);
}  // namespace gradine::softmaxes
#endif
