#include "ops/conv/cpu/winograd/terms.h"

#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

namespace gradine {
namespace {

/// Steps of this size, modulo `count`, reach every number once and spread evenly from the start.
Index golden_step(Index count) {
  auto step = static_cast<Index>(static_cast<double>(count) / std::numbers::phi);
  while (std::gcd(step, count) != 1) ++step;
  return step;
}

}  // namespace

template <class T>
void OwnTerms<T>::extend(Index count) {
  const Index step = golden_step(tiles.count);
  for (const Nonzeros<T>* const side : {&x, &dy}) {
    for (Index t = known; t < count; ++t) {
      side->grid.list(tiles.first + t * step % tiles.count, side->channels.depth_tap,
                      {side->tiles + t, 1});
    }
    kernels.find_nonzeros({.pixels = side->data,
                           .row_stride = side->grid.row_stride(),
                           .column_stride = side->grid.column_stride(),
                           .tiles = {side->tiles + known, side->tiles + count},
                           .channels = side->channels.count,
                           .sets = side->sets + known,
                           .pitch = side->pitch});
  }
  known = count;
}

template <class T>
bool OwnTerms<T>::settle(T& entry, Index in, Index out, int tap, T limit, Index& budget) {
  const PixelSet* const x_sets = x.sets_of(in);
  const PixelSet* const dy_sets = dy.sets_of(out);
  double sum = 0;
  double magnitudes = 0;
  for (Index first = 0; first < tiles.count; first = known) {
    if (first == known) extend(std::min(2 * first + 2, tiles.count));
    const Index end = known;
    for (Index t = first; (t = kernels.find_overlap(x_sets, dy_sets, tap, t, end)) < end; ++t) {
      for (PixelSet terms = x_sets[t] >> tap & dy_sets[t]; terms != 0; terms &= terms - 1) {
        const int pixel = std::countr_zero(terms);
        const double term = double{x.at(in, t, pixel + tap)} * dy.at(out, t, pixel);
        sum += term;
        magnitudes += std::abs(term);
        if (magnitudes >= limit) return true;
        if (--budget < 0) return false;
      }
    }
  }
  entry = static_cast<T>(sum);
  return true;
}

template struct OwnTerms<float>;
template struct OwnTerms<double>;

}  // namespace gradine
