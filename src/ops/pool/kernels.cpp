#include "ops/pool/kernels.h"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pool/kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

using pool::Position;
using pool::Span;
using pool::Strip;

/// `count` channels of one pixel, which start `offset` elements into their tensor.
struct Place {
  Index pixel;
  Index offset;
  Index count;
};

/// Folds one box for `kVectors` vectors of channels at once, which share the cost of the loops.
template <class T, int kVectors, class Fold>
HWY_INLINE void fold_box(const Strip& strip, const Span& width, const Place& target, Index channel,
                         const Fold& fold) {
  const auto vector = [&](Index pixel, Index offset, int v) GRADINE_INLINE {
    return Place{pixel, offset + v * kLanes<T>, target.count};
  };
  Index layer = strip.depth.first + strip.height.first + width.first;
  std::array<decltype(fold.start(target, layer)), kVectors> states;
  unrolled<kVectors>([&](int v) GRADINE_INLINE {
    states[v] = fold.start(vector(target.pixel, target.offset, v), layer);
  });
  for (Index d = strip.depth.count; d > 0; --d, layer += strip.steps[0]) {
    for (Index h = strip.height.count, row = layer; h > 0; --h, row += strip.steps[1]) {
      for (Index w = width.count, pixel = row; w > 0; --w, pixel += strip.steps[2]) {
        const Index offset = strip.source_plane + pixel * strip.channels + channel;
        unrolled<kVectors>([&](int v) GRADINE_INLINE {
          fold.add(states[v], vector(pixel, offset, v), vector(target.pixel, target.offset, v));
        });
      }
    }
  }
  const auto divisor = static_cast<T>(strip.depth.divisor * strip.height.divisor * width.divisor);
  unrolled<kVectors>([&](int v) GRADINE_INLINE {
    fold.finish(states[v], vector(target.pixel, target.offset, v), divisor);
  });
}

/// The strip comes by value, since a vector store might otherwise change it, for all that the
/// compiler knows.
template <class T, class Fold>
HWY_INLINE void walk(const Strip strip, const Fold fold) {
  for (Index pixel = strip.first_target; const Span width : strip.widths) {
    const Index offset = strip.target_plane + pixel * strip.channels;
    Index c = 0;
    for (; c + 4 * kLanes<T> <= strip.channels; c += 4 * kLanes<T>) {
      fold_box<T, 4>(strip, width, {pixel, offset + c, kLanes<T>}, c, fold);
    }
    if (c + 2 * kLanes<T> <= strip.channels) {
      fold_box<T, 2>(strip, width, {pixel, offset + c, kLanes<T>}, c, fold);
      c += 2 * kLanes<T>;
    }
    // A last part of a vector is taken as a whole one that overlaps its neighbour.
    for (; strip.channels >= kLanes<T> && c < strip.channels; c += kLanes<T>) {
      const Index first = std::min(c, strip.channels - kLanes<T>);
      fold_box<T, 1>(strip, width, {pixel, offset + first, kLanes<T>}, first, fold);
    }
    if (strip.channels < kLanes<T>) {
      fold_box<T, 1>(strip, width, {pixel, offset, strip.channels % kLanes<T>}, 0, fold);
    }
    ++pixel;
  }
}

template <class T>
HWY_INLINE Vec<T> read(const T* tensor, const Place& place) {
  return load(tensor + place.offset, place.count);
}

template <class T>
HWY_INLINE void write(Vec<T> value, T* tensor, const Place& place) {
  store(value, tensor + place.offset, place.count);
}

template <class T>
HWY_INLINE Vec<Position<T>> splat_position(Index pixel) {
  return splat(static_cast<Position<T>>(pixel));
}

template <class T>
struct Sum {
  HWY_INLINE Vec<T> start(const Place&, Index) const { return zeros<T>(); }
  HWY_INLINE void finish(Vec<T> sum, const Place& target, T) const { write(sum, to, target); }

  const T* from;
  T* to;
};

template <class T>
struct Average : Sum<T> {
  HWY_INLINE void add(Vec<T>& sum, const Place& source, const Place&) const {
    sum = sum + read(this->from, source);
  }
  HWY_INLINE void finish(Vec<T> sum, const Place& target, T divisor) const {
    write(sum / splat(divisor), this->to, target);
  }
};

template <class T>
struct SumChosen : Sum<T> {
  HWY_INLINE void add(Vec<T>& sum, const Place& source, const Place& target) const {
    const auto chosen = hn::Eq(read(positions, source), splat_position<T>(target.pixel));
    sum = sum + hn::IfThenElseZero(hn::RebindMask(Tag<T>(), chosen), read(this->from, source));
  }

  const Position<T>* positions;
};

template <class T>
struct SumTied : Sum<T> {
  HWY_INLINE void add(Vec<T>& sum, const Place& source, const Place& target) const {
    const Vec<T> own = read(x, target);
    const auto tied = hn::Or(hn::Eq(own, read(y, source)), hn::IsNaN(own));
    sum = sum + hn::IfThenElseZero(tied, read(this->from, source));
  }

  const T* x;
  const T* y;
};

template <class T, bool kWithPositions>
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

  const T* x;
  T* y;
  Position<T>* positions;
};

template <class T>
void average(const Strip& strip, const T* from, T* to) {
  walk<T>(strip, Average<T>{{from, to}});
}

template <class T>
void max(const Strip& strip, const T* x, T* y, Position<T>* positions) {
  if (positions == nullptr) return walk<T>(strip, Max<T, false>{x, y, nullptr});
  walk<T>(strip, Max<T, true>{x, y, positions});
}

template <class T>
void sum_chosen(const Strip& strip, const Position<T>* positions, const T* dy, T* dx) {
  walk<T>(strip, SumChosen<T>{{dy, dx}, positions});
}

template <class T>
void sum_tied(const Strip& strip, const T* x, const T* y, const T* dy, T* dx) {
  walk<T>(strip, SumTied<T>{{dy, dx}, x, y});
}

/// A position is outside if it, or what it leaves to `last`, has a sign bit.
template <class P>
bool within(const P* positions, Index size, P last) {
  Vec<P> signs = zeros<P>();
  for_vectors<P>(size, [&](Index i, Index count) GRADINE_INLINE {
    const Vec<P> position = load(positions + i, count);
    signs = hn::Or(signs, hn::Or(position, splat(last) - position));
  });
  return hn::AllFalse(Tag<P>(), hn::Lt(signs, zeros<P>()));
}

template <class T>
constexpr pool::Kernels<T> kPoolKernels{average<T>, max<T>, sum_chosen<T>, sum_tied<T>,
                                        within<Position<T>>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine::pool {
GRADINE_EXPORT_KERNELS(Kernels, kPoolKernels);
}  // namespace gradine::pool
#endif
