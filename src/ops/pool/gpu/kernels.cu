#include "ops/pool/gpu/kernels.h"

#include "gpu/kernels/stencil-inl.h"
#include "ops/common/sampling.h"

namespace gradine::gpu {
namespace {

template <class T>
struct Winner {
  T value;
  Pixel<T> pixel;
};

/// The first of the greatest, or the last NaN.
struct Stronger {
  template <class T>
  constexpr Winner<T> operator()(Winner<T> a, Winner<T> b) const {
    const Winner<T> early = a.pixel < b.pixel ? a : b;
    const Winner<T> late = a.pixel < b.pixel ? b : a;
    return late.value > early.value || is_nan(late.value) ? late : early;
  }
};

template <class Visit>
GRADINE_DEVICE auto with_positions(const Positions& positions, const Visit& visit) {
  if (positions.wide) return visit(static_cast<Index*>(positions.data));
  return visit(static_cast<std::int32_t*>(positions.data));
}

}  // namespace

template <class T>
GRADINE_DEVICE void TraceWindows<T>::operator()(const Thread& thread) const {
  trace_reaches(thread, axes, table, [](const pool::Axis& axis, bool is_output, Index index) {
    const Span span = is_output ? axis.inputs_of(index) : axis.outputs_of(index);
    return Reach<T>{static_cast<Pixel<T>>(span.first), static_cast<Pixel<T>>(span.count),
                    static_cast<T>(span.divisor)};
  });
}

template <class T>
GRADINE_DEVICE void PoolMaxima<T>::operator()(const Thread& thread) const {
  const SourceBox<T> box(thread, stencil, table);
  std::array<Winner<T>, kBundle<T>> best;
  for (Winner<T>& winner : best) winner = {-kInfinity<T>, box.tap(0, 0, 0).pixel};
  box.for_each_tap([&](const BoxTap<T>& tap) {
    const auto values = box.load(x, tap);
    for (int c = 0; c < kBundle<T>; ++c) {
      const Winner<T> own{values[c], tap.pixel};
      Winner<T>& winner = best[c];
      if (is_nan(own.value) || own.value > winner.value) winner = own;
    }
  });
  box.join(best, Stronger());
  if (y) {
    with_elements(y, [&](auto* data) { box.store(data, [&](int c) { return best[c].value; }); });
  }
  if (positions.data == nullptr) return;
  with_positions(positions,
                 [&](auto* data) { box.store(data, [&](int c) { return best[c].pixel; }); });
}

template <class T>
GRADINE_DEVICE void SumChosen<T>::operator()(const Thread& thread) const {
  const SourceBox<T> box(thread, stencil, table);
  const Pixel<T> own = box.pixel();
  std::array<T, kBundle<T>> sums{};
  // As unsigned numbers, negative positions are the highest.
  const Index highest = with_positions(positions, [&]<class Stored>(const Stored* data) -> Index {
    using Unsigned = std::make_unsigned_t<Stored>;
    Unsigned most = 0;
    with_known_type(dy, [&](const Reals<T>& given) {
      box.for_each_tap([&](const BoxTap<T>& tap) {
        const auto chosen = box.load(data, tap);
        unsigned hits = 0;
        for (int c = 0; c < kBundle<T>; ++c) {
          most = std::max(most, static_cast<Unsigned>(chosen[c]));
          hits |= static_cast<unsigned>(chosen[c] == own) << c;
        }
        const auto slopes = box.load(given, tap);
        for (int c = 0; c < kBundle<T>; ++c) {
          const T slope = slopes[c];
          sums[c] += (hits >> c & 1) != 0 ? slope : 0;
        }
      });
    });
    return static_cast<Stored>(most);
  });
  if (highest < 0 || highest >= plane) report(thread, bad_position, highest, plane - 1);
  box.join(sums);
  box.store(dx, sums);
}

template <class T>
GRADINE_DEVICE void SumTied<T>::operator()(const Thread& thread) const {
  const SourceBox<T> box(thread, stencil, table);
  const auto own = box.load_target(x);
  std::array<T, kBundle<T>> sums{};
  box.for_each_tap([&](const BoxTap<T>& tap) {
    const auto maxima = box.load(y, tap);
    const auto slopes = box.load(dy, tap);
    for (int c = 0; c < kBundle<T>; ++c) {
      if (own[c] == maxima[c] || is_nan(own[c])) sums[c] += slopes[c];
    }
  });
  box.join(sums);
  box.store(dx, sums);
}

template <class T>
GRADINE_DEVICE void PoolSums<T>::operator()(const Thread& thread) const {
  const SourceBox<T> box(thread, stencil, table);
  const auto divisor_of = [&](const auto& reach) {
    if (!varies) return divisor;
    return divisor * reach(0).factor * reach(1).factor * reach(2).factor;
  };
  auto sums = box.weighted_sums(from, [&](const BoxTap<T>& tap) {
    return backward ? 1 / divisor_of([&](int axis) { return box.reach_of(tap, axis); }) : 1;
  });
  if (!backward) {
    const T own = divisor_of([&](int axis) { return box.reach(axis); });
    for (T& sum : sums) sum /= own;
  }
  box.store(to, sums);
}

KernelTable pool_kernels() {
  return real_kernels<TraceWindows, PoolMaxima, SumChosen, SumTied, PoolSums>();
}

}  // namespace gradine::gpu
