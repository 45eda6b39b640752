#include "ops/pool/cpu/kernels.h"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pool/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/engines/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE Vec<Position<T>> splat_position(Index pixel) {
  return splat(static_cast<Position<T>>(pixel));
}

template <class S, class T = Wide<S>>
struct Average : BoxSum<S> {
  HWY_INLINE void add(Vec<T>& sum, const Place& source, const Place&) const {
    sum = sum + read(this->from, source);
  }
  HWY_INLINE void finish(Vec<T> sum, const Place& target, T divisor) const {
    write(sum / splat(divisor), this->to, target);
  }
};

template <class S, class T = Wide<S>>
struct SumChosen : BoxSum<S> {
  HWY_INLINE void add(Vec<T>& sum, const Place& source, const Place& target) const {
    const auto chosen = hn::Eq(read(positions, source), splat_position<T>(target.pixel));
    sum = sum + hn::IfThenElseZero(hn::RebindMask(Tag<T>(), chosen), read(this->from, source));
  }
  HWY_INLINE void fetch(StreamPrefetcher<T>& sources, StreamPrefetcher<T>& targets) const {
    sources.next(this->from, positions);
    targets.next(this->to);
  }

  const Position<T>* positions;
};

template <class T>
struct SumTied : BoxSum<T> {
  HWY_INLINE void add(Vec<T>& sum, const Place& source, const Place& target) const {
    const Vec<T> own = read(x, target);
    const auto tied = hn::Or(hn::Eq(own, read(y, source)), hn::IsNaN(own));
    sum = sum + hn::IfThenElseZero(tied, read(this->from, source));
  }

  const T* x;
  const T* y;
};

template <class S, bool kWithPositions, class T = Wide<S>>
struct Max {
  struct Best {
    Vec<T> value;
    Vec<Position<T>> position;
  };

  HWY_INLINE Best start(const Place&, Index first_source) const {
    return {splat(-std::numeric_limits<T>::infinity()), splat_position<T>(first_source)};
  }
  HWY_INLINE void add(Best& best, const Place& source, const Place&) const {
    const Vec<T> value = read(x, source);
    const auto wins = hn::Or(hn::Gt(value, best.value), hn::IsNaN(value));
    best.value = hn::IfThenElse(wins, value, best.value);
    if constexpr (kWithPositions) {
      best.position = hn::IfThenElse(hn::RebindMask(Tag<Position<T>>(), wins),
                                     splat_position<T>(source.pixel), best.position);
    }
  }
  HWY_INLINE void finish(const Best& best, const Place& target, T) const {
    write(best.value, y, target);
    if constexpr (kWithPositions) write(best.position, positions, target);
  }
  HWY_INLINE void fetch(StreamPrefetcher<T>& sources, StreamPrefetcher<T>& targets) const {
    sources.next(x);
    kWithPositions ? targets.next(y, positions) : targets.next(y);
  }

  const S* x;
  S* y;
  Position<T>* positions;
};

template <class S>
const S* typed(const void* data) {
  return static_cast<const S*>(data);
}

template <class S>
S* typed(void* data) {
  return static_cast<S*>(data);
}

template <class S>
void average(const Strip& strip, const void* from, void* to) {
  fold_strip<S>(strip, Average<S>{{typed<S>(from), typed<S>(to)}});
}

template <class S>
void max(const Strip& strip, const void* x, void* y, Position<Wide<S>>* positions) {
  if (positions == nullptr)
    return fold_strip<S>(strip, Max<S, false>{typed<S>(x), typed<S>(y), nullptr});
  fold_strip<S>(strip, Max<S, true>{typed<S>(x), typed<S>(y), positions});
}

template <class S>
void sum_chosen(const Strip& strip, const Position<Wide<S>>* positions, const void* dy, void* dx) {
  fold_strip<S>(strip, SumChosen<S>{{typed<S>(dy), typed<S>(dx)}, positions});
}

template <class T>
void sum_tied(const Strip& strip, const T* x, const T* y, const T* dy, T* dx) {
  fold_strip<T>(strip, SumTied<T>{{dy, dx}, x, y});
}

/// A position is outside if it, or what it leaves to `last`, has a sign bit. Memory serves four
/// distant streams faster than one.
template <class P>
bool within(const P* positions, Index size, P last) {
  Vec<P> signs = zeros<P>();
  const Index part = ceil_div(size, 4);
  for_vectors<P>(part, [&](Index i, Index count) GRADINE_INLINE {
    unrolled<4>([&](Index stream) GRADINE_INLINE {
      const Vec<P> position = load(positions + std::min(stream * part, size - part) + i, count);
      signs = hn::Or(signs, hn::Or(position, splat(last) - position));
    });
  });
  return hn::AllFalse(Tag<P>(), hn::Lt(signs, zeros<P>()));
}

template <class T>
constexpr auto kPoolKernels = by_storage<T>([]<class S>(S) {
  return pool::Kernels<T>{dtype_of<S>(), average<S>,  max<S>,
                          sum_chosen<S>, sum_tied<T>, within<Position<T>>};
});

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine::pool {
GRADINE_EXPORT_KERNELS_BY_STORAGE(Kernels, kPoolKernels);
}  // namespace gradine::pool
#endif
