#include "ops/pool/cuda/kernels.h"

#include "gpu/stencil-inl.h"
#include "ops/sampling.h"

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
    return Reach<T>{static_cast<Pixel<T>>(span.first),
                    static_cast<Pixel<T>>(span.count),
                    {static_cast<T>(span.divisor)}};
  });
}

template <class T>
GRADINE_DEVICE void PoolMaxima<T>::operator()(const Thread& thread) const {
  const SourceBox<T> box(thread, stencil, table);
  const Winner<T> none{-kInfinity<T>, box.tap(0, 0, 0).pixel};
  Quad<Winner<T>> best{none, none, none, none};
  box.for_each_value(x, [&](const BoxTap<T>& tap, const Quad<T>& values) {
    for (int c = 0; c < kQuad; ++c) {
      if (values[c] > best[c].value || is_nan(values[c])) best[c] = {values[c], tap.pixel};
    }
  });
  best = box.joined(best, Stronger());
  if (y) box.store(y, quad_of([&](int c) { return best[c].value; }));
  if (positions.data == nullptr || !box.leads()) return;
  with_positions(positions, [&]<class Stored>(Stored* data) {
    store_packed(data + box.target(), box.size(), stencil.target.channel,
                 {quad_of([&](int c) { return static_cast<Stored>(best[c].pixel); })});
  });
}

template <class T>
GRADINE_DEVICE void SumChosen<T>::operator()(const Thread& thread) const {
  const SourceBox<T> box(thread, stencil, table);
  const Pixel<T> own = box.pixel();
  Quad<Sum<T>> sums;
  // As unsigned numbers, negative positions are the highest.
  const Index highest = with_positions(positions, [&]<class Stored>(const Stored* data) -> Index {
    using Unsigned = std::make_unsigned_t<Stored>;
    Unsigned most = 0;
    box.for_each_tap([&](const BoxTap<T>& tap) {
      const auto chosen = load_packed(data + box.source(tap), box.size(), stencil.source.channel);
      const Quad<T> slopes = box.load(dy, tap);
      for (int c = 0; c < kQuad; ++c) {
        most = std::max(most, static_cast<Unsigned>(chosen.values[c]));
        sums[c].add(chosen.values[c] == own ? slopes[c] : 0);
      }
    });
    return static_cast<Stored>(most);
  });
  if (highest < 0 || highest >= plane) report(thread, bad_position, highest, plane - 1);
  box.store(dx, box.joined(values_of(sums)));
}

template <class T>
GRADINE_DEVICE void SumTied<T>::operator()(const Thread& thread) const {
  const SourceBox<T> box(thread, stencil, table);
  const Quad<T> own = load_quad(x, box.target(), box.size(), stencil.target.channel);
  Quad<Sum<T>> sums;
  box.for_each_tap([&](const BoxTap<T>& tap) {
    const Quad<T> maxima = box.load(y, tap);
    const Quad<T> slopes = box.load(dy, tap);
    for (int c = 0; c < kQuad; ++c) {
      sums[c].add(own[c] == maxima[c] || is_nan(own[c]) ? slopes[c] : 0);
    }
  });
  box.store(dx, box.joined(values_of(sums)));
}

template <class T>
GRADINE_DEVICE void PoolSums<T>::operator()(const Thread& thread) const {
  const SourceBox<T> box(thread, stencil, table);
  const auto factors = [](const auto& reach) {
    return reach(0).factors[0] * reach(1).factors[0] * reach(2).factors[0];
  };
  Quad<Sum<T>> sums;
  box.for_each_value(from, [&](const BoxTap<T>& tap, const Quad<T>& values) {
    const T share = divisors == DivisorsOf::sources
                        ? 1 / factors([&](int axis) { return box.reach_of(tap, axis); })
                        : 1;
    for (int c = 0; c < kQuad; ++c) sums[c].add(values[c] * share);
  });
  const Quad<T> totals = box.joined(values_of(sums));
  const T own =
      divisors == DivisorsOf::targets ? factors([&](int axis) { return box.reach(axis); }) : 1;
  box.store(to, quad_of([&](int c) { return totals[c] / (divisor * own); }));
}

KernelTable pool_kernels() {
  return real_kernels<TraceWindows, PoolMaxima, SumChosen, SumTied, PoolSums>();
}

}  // namespace gradine::gpu
