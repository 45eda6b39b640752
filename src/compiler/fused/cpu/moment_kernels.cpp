#include "compiler/fused/cpu/moment_kernels.h"

#include "core/cache.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compiler/fused/cpu/moment_kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

/// The values as they are in `Stored`, or will be.
template <class T, class Stored, class Held>
HWY_INLINE Vec<T> stored_values(const Held* from, Index count) {
  if constexpr (std::is_same_v<Held, Stored>) {
    return load_widened(from, count);
  } else {
    std::array<Stored, kLanes<T>> rounded;
    store_narrowed(load(from, count), rounded.data());
    return load_widened(rounded.data());
  }
}

template <class T, class Held, class Stored = Held>
void measure(const void* y, Offsets pixels, Index channels, fused::MomentRows<T> to) {
  const Index size = std::ssize(pixels);
  // Whole vectors have several chains of sums, which hide the latency of an addition.
  const auto measure_vector = [&](Index c, Index count, auto chains) GRADINE_INLINE {
    constexpr int kChains = chains();
    const auto pixel = [&](Index i) GRADINE_INLINE {
      return stored_values<T, Stored>(static_cast<const Held*>(y) + c + pixels[i], count);
    };
    // The median of three, as in `norm::center_of`.
    const auto first = pixel(0);
    const auto second = pixel(size / 3);
    const auto center =
        hn::Max(hn::Min(first, second), hn::Min(hn::Max(first, second), pixel(2 * size / 3)));
    std::array<Vec<T>, kChains> sums;
    std::array<Vec<T>, kChains> squares;
    unrolled<kChains>([&](int k) GRADINE_INLINE { sums[k] = squares[k] = zeros<T>(); });
    const auto add = [&](int k, Index i) GRADINE_INLINE {
      const auto deviation = pixel(i) - center;
      sums[k] += deviation;
      squares[k] = hn::MulAdd(deviation, deviation, squares[k]);
    };
    Index i = 0;
    for (; i + kChains <= size; i += kChains)
      unrolled<kChains>([&](int k) GRADINE_INLINE { add(k, i + k); });
    for (; i < size; ++i) add(0, i);
    unrolled<kChains - 1>([&](int k) GRADINE_INLINE {
      sums[0] += sums[k + 1];
      squares[0] += squares[k + 1];
    });
    store(center, to.centers + c, count);
    store(sums[0], to.sums() + c, count);
    store(squares[0], to.squares() + c, count);
  };
  constexpr int kWholeChains = kLanes<T> == 1 ? 1 : std::is_same_v<Stored, float> ? 4 : 2;
  Index c = 0;
  for (; c + kLanes<T> <= channels; c += kLanes<T>)
    measure_vector(c, kLanes<T>, std::integral_constant<int, kWholeChains>());
  if (c < channels) measure_vector(c, (channels - c) % kLanes<T>, std::integral_constant<int, 1>());
}

/// As `norm::Moments::operator+=`.
template <class T>
void add_up(fused::MomentRows<T> parts, std::span<const Index> pixels,
            fused::MomentRows<double> totals) {
  const auto in_f64 = [](const T* from) GRADINE_INLINE {
    if constexpr (std::is_same_v<T, double>) {
      return load(from);
    } else {
      return hn::PromoteTo(Tag<double>(), hn::LoadU(hn::Rebind<T, Tag<double>>(), from));
    }
  };
  for (Index c = 0; c < kLineElements<T>; c += kLanes<double>) {
    fused::MomentRows<T> part{parts.centers + c, parts.pitch};
    const auto center = in_f64(part.centers);
    auto sum = zeros<double>();
    auto squares = zeros<double>();
    for (const Index count : pixels) {
      const auto shift = in_f64(part.centers) - center;
      const auto own = in_f64(part.sums());
      const auto shifted = hn::MulAdd(splat(static_cast<double>(count)), shift, own);
      sum += shifted;
      squares += hn::MulAdd(shift, own + shifted, in_f64(part.squares()));
      part.centers += 3 * part.pitch;
    }
    store(center, totals.centers + c);
    store(sum, totals.sums() + c);
    store(squares, totals.squares() + c);
  }
}

template <class T>
constexpr fused::MomentKernels<T> moment_kernels() {
  if constexpr (std::is_same_v<T, float>) {
    return {add_up<T>,
            measure<T, T>,
            {measure<T, Half>, measure<T, BFloat16>},
            {measure<T, T, Half>, measure<T, T, BFloat16>}};
  } else {
    return {add_up<T>, measure<T, T>};
  }
}

template <class T>
constexpr fused::MomentKernels<T> kMomentKernels = moment_kernels<T>();

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine::fused {
GRADINE_EXPORT_KERNELS(MomentKernels, kMomentKernels);
}  // namespace gradine::fused
#endif
