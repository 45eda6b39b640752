// The loops over a strip. A fold says what happens in them:
//
//     State start(target, first_source_pixel)
//     void add(State&, source, target)            for each source, in row-major order
//     void finish(State, target, divisor)
//     void fetch(sources, targets)                gives its tensors to these prefetchers
#include "cpu/engines/strip.h"
#include "cpu/simd/narrow-inl.h"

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

template <class S>
HWY_INLINE Vec<Wide<S>> read(const S* tensor, const Place& place) {
  return load_widened(tensor + place.offset, place.count);
}

template <class S>
HWY_INLINE void write(Vec<Wide<S>> value, S* tensor, const Place& place) {
  store_narrowed(value, tensor + place.offset, place.count);
}

/// All of a fold that sums, but its `add`. Its tensors are stored as `S`.
template <class S>
struct BoxSum {
  using T = Wide<S>;

  HWY_INLINE Vec<T> start(const Place&, Index) const { return zeros<T>(); }
  HWY_INLINE void finish(Vec<T> sum, const Place& target, T) const { write(sum, to, target); }
  HWY_INLINE void fetch(StreamPrefetcher<T>& sources, StreamPrefetcher<T>& targets) const {
    sources.next(from);
    targets.next(to);
  }

  const S* from;
  S* to;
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

/// Folds a box for the channels from `c` to `end`, in the fewest pieces of up to `kVectors`
/// vectors.
template <class T, int kVectors, class Fold>
HWY_INLINE void fold_channels(const Strip& strip, const Span& width, Index pixel, Index c,
                              Index end, const Fold& fold) {
  const Index offset = strip.target_plane + pixel * strip.channels;
  if constexpr (kVectors > 1) {
    if (c + kVectors * kLanes<T> <= end) {
      fold_box<T, kVectors>(strip, width, {pixel, offset + c, kLanes<T>}, c, fold);
      c += kVectors * kLanes<T>;
    }
    if (c < end) fold_channels<T, kVectors / 2>(strip, width, pixel, c, end, fold);
  } else if (end < kLanes<T>) {
    fold_box<T, 1>(strip, width, {pixel, offset, end % kLanes<T>}, 0, fold);
  } else {
    // A last part of a vector is taken as a whole one that overlaps its neighbour.
    for (; c < end; c += kLanes<T>) {
      const Index first = std::min(c, end - kLanes<T>);
      fold_box<T, 1>(strip, width, {pixel, offset + first, kLanes<T>}, first, fold);
    }
  }
}

/// The arguments are copied, since for all the compiler knows a vector store might change them.
template <class S, class Fold>
HWY_INLINE void fold_strip(const Strip& given, const Fold fold) {
  using T = Wide<S>;
  // In f32 the states take eight registers. Wide pieces are not worth their code in other types.
  constexpr int kVectors = sizeof(S) == 4 ? 8 * sizeof(Vec<T>) / sizeof(fold.start({}, 0)) : 2;
  constexpr Index kPiece = kVectors * kLanes<T>;
  const Strip strip = given;
  const Index pieces = std::ssize(strip.widths) * ceil_div(strip.channels, kPiece);
  StreamPrefetcher<T> sources(strip.next_sources, pieces);
  StreamPrefetcher<T> targets(strip.next_targets, pieces);
  for (Index pixel = strip.first_target; const Span& width : strip.widths) {
    for (Index c = 0; c < strip.channels; c += kPiece) {
      fold.fetch(sources, targets);
      fold_channels<T, kVectors>(strip, width, pixel, c, std::min(c + kPiece, strip.channels),
                                 fold);
    }
    ++pixel;
  }
}

}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
