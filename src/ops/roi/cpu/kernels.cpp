#include "ops/roi/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/roi/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/engines/scatter/pixel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

using roi::Footprint;
using roi::RoiKernels;
using roi::Tap;

template <class T, int kVectors>
void maximum(const T* x, Index width, const Footprint<T>& bin, T* y, Position<T>* argmax) {
  using Format = PixelFormat<T, kVectors>;
  using Pixel = typename Format::Pixel;
  // Positions travel as the bits of a `T`, so that one mask selects both.
  const auto as_lanes = [](Index position) GRADINE_INLINE {
    return hn::BitCast(Tag<T>(), splat(static_cast<Position<T>>(position)));
  };
  const bool empty = bin.rows.empty() || bin.columns.empty();
  const Index first = empty ? -1 : bin.rows[0].pixel * width + bin.columns[0].pixel;
  Pixel best = empty ? Format::zero() : Format::read(x + first * Format::kChannels);
  Pixel where = Format::each([&](int) GRADINE_INLINE { return as_lanes(first); });
  for (const Tap<T>& row : bin.rows) {
    for (const Tap<T>& column : bin.columns) {
      const Index position = row.pixel * width + column.pixel;
      const Pixel pixel = Format::read(x + position * Format::kChannels);
      unrolled<kVectors>([&](int v) GRADINE_INLINE {
        const auto wins = hn::Or(hn::Gt(pixel[v], best[v]), hn::IsNaN(pixel[v]));
        best[v] = hn::IfThenElse(wins, pixel[v], best[v]);
        where[v] = hn::IfThenElse(wins, as_lanes(position), where[v]);
      });
    }
  }
  Format::write(best, y);
  unrolled<kVectors>([&](int v) GRADINE_INLINE {
    store(hn::BitCast(Tag<Position<T>>(), where[v]), argmax + v * kLanes<T>);
  });
}

template <class T>
void divide(const T* dy, const T* count, T* to, Index size) {
  for_vectors<T>(size, [&](Index i, Index lanes) GRADINE_INLINE {
    const Vec<T> divisor = load(count + i, lanes);
    store(hn::IfThenZeroElse(hn::Le(divisor, zeros<T>()), load(dy + i, lanes) / divisor), to + i,
          lanes);
  });
}

template <class T>
constexpr RoiKernels<T> kRoiKernels{{maximum<T, 1>, maximum<T, 2>, maximum<T, 3>, maximum<T, 4>},
                                    divide<T>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine::roi {
GRADINE_EXPORT_KERNELS(RoiKernels, kRoiKernels);
}  // namespace gradine::roi
#endif
