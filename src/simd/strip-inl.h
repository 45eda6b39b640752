// The loops over a strip. A fold says what happens in them:
//
//     State start(target, first_source_pixel)
//     void add(State&, source, target)            for each source, in row-major order
//     void finish(State, target, divisor)
//     void fetch_sources(offset, count)           prefetches elements of its tensors
//     void fetch_targets(offset, count)
#include "core/cache.h"
#include "simd/strip.h"
#include "simd/vector-inl.h"

#if defined(GRADINE_SIMD_STRIP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADINE_SIMD_STRIP_INL_H
#undef GRADINE_SIMD_STRIP_INL_H
#else
#define GRADINE_SIMD_STRIP_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {

/// `count` channels of one pixel, which start `offset` elements into their tensor.
struct Place {
  Index pixel;
  Index offset;
  Index count;
  /// Of a source, if the fold has `kWeighs`.
  double weight = 1;
};

template <class T>
HWY_INLINE Vec<T> read(const T* tensor, const Place& place) {
  return load(tensor + place.offset, place.count);
}

template <class T>
HWY_INLINE void write(Vec<T> value, T* tensor, const Place& place) {
  store(value, tensor + place.offset, place.count);
}

template <class... T>
HWY_INLINE void fetch(Index offset, Index count, const T*... tensors) {
  (prefetch(tensors + offset, count * sizeof(T)), ...);
}

/// All of a fold that sums, but its `add`.
template <class T>
struct BoxSum {
  HWY_INLINE Vec<T> start(const Place&, Index) const { return zeros<T>(); }
  HWY_INLINE void finish(Vec<T> sum, const Place& target, T) const { write(sum, to, target); }
  HWY_INLINE void fetch_sources(Index offset, Index count) const { fetch(offset, count, from); }
  HWY_INLINE void fetch_targets(Index offset, Index count) const { fetch(offset, count, to); }

  const T* from;
  T* to;
};

/// Folds one box for `kVectors` vectors of channels at once, which share the cost of the loops.
template <class T, int kVectors, class Fold>
HWY_INLINE void fold_box(const Strip& strip, const Span& width, const Place& target, Index channel,
                         const Fold& fold) {
  const auto vector = [](Place place, int v) GRADINE_INLINE {
    place.offset += v * kLanes<T>;
    return place;
  };
  Index layer = strip.depth.first + strip.height.first + width.first;
  std::array<decltype(fold.start(target, layer)), kVectors> states;
  unrolled<kVectors>([&](int v)
                         GRADINE_INLINE { states[v] = fold.start(vector(target, v), layer); });
  for (Index d = 0; d < strip.depth.count; ++d, layer += strip.steps[0]) {
    for (Index h = 0, row = layer; h < strip.height.count; ++h, row += strip.steps[1]) {
      for (Index w = 0, pixel = row; w < width.count; ++w, pixel += strip.steps[2]) {
        Place source{pixel, strip.source_plane + pixel * strip.channels + channel, target.count};
        if constexpr (requires { Fold::kWeighs; }) {
          source.weight = strip.depth.weights[d] * strip.height.weights[h] * width.weights[w];
        }
        unrolled<kVectors>([&](int v) GRADINE_INLINE {
          fold.add(states[v], vector(source, v), vector(target, v));
        });
      }
    }
  }
  const auto divisor = static_cast<T>(strip.depth.divisor * strip.height.divisor * width.divisor);
  unrolled<kVectors>([&](int v)
                         GRADINE_INLINE { fold.finish(states[v], vector(target, v), divisor); });
}

/// Asks for what lies a little past the target at `offset`, and past the columns from `begin` to
/// `end` that its box is the first to read. The processor would lose track at each page, and
/// wherever a box reads neighbouring pixels side by side.
template <class T, class Fold>
HWY_INLINE void fetch_ahead(const Strip& strip, Index begin, Index end, Index offset,
                            const Fold& fold) {
  const Index ahead = std::max<Index>(1024 / sizeof(T), strip.channels);
  Index row = strip.depth.first + (strip.depth.count - 1) * strip.steps[0] + strip.height.first +
              (strip.height.count - 1) * strip.steps[1];
  for (Index i = 0; i < strip.new_rows && begin < end; ++i, row -= strip.steps[1]) {
    fold.fetch_sources(strip.source_plane + (row + begin) * strip.channels + ahead,
                       (end - begin) * strip.channels);
  }
  fold.fetch_targets(offset + ahead, strip.channels);
}

/// The arguments are copied, since for all the compiler knows a vector store might change them.
template <class T, class Fold>
HWY_INLINE void fold_strip(const Strip& given, const Fold fold) {
  const Strip strip = given;
  Index seen = strip.widths.front().first;
  for (Index pixel = strip.first_target; const Span width : strip.widths) {
    const Index offset = strip.target_plane + pixel * strip.channels;
    const Index end = width.first + width.count;
    if (strip.fetches) fetch_ahead<T>(strip, std::max(seen, width.first), end, offset, fold);
    seen = end;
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

}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
