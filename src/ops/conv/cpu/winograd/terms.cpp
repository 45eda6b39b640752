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
void OwnTerms<T>::extend(Nonzeros<T>& side, Index count) const {
  if (count <= side.known) return;
  const Index step = golden_step(tiles.count);
  for (Index t = side.known; t < count; ++t) {
    side.grid->list(tiles.first + t * step % tiles.count, side.channels.depth_tap,
                    {side.tiles + t, 1});
  }
  kernels.find_nonzeros({.pixels = side.data,
                         .row_stride = side.grid->row_stride(),
                         .column_stride = side.grid->column_stride(),
                         .tiles = {side.tiles + side.known, side.tiles + count},
                         .channels = side.channels.count,
                         .sets = side.sets + side.known,
                         .pitch = side.pitch});
  side.known = count;
}

template <class T>
bool OwnTerms<T>::settle(T& entry, Index in, Index out, PhaseTap tap, T limit, Index& budget) {
  Nonzeros<T>& phase = x[tap.phase];
  const PixelSet* const x_sets = phase.sets_of(in);
  const PixelSet* const dy_sets = dy.sets_of(out);
  double sum = 0;
  double magnitudes = 0;
  for (Index first = 0; first < tiles.count; first = phase.known) {
    if (first == phase.known) extend(phase, std::min(2 * first + 2, tiles.count));
    const Index end = phase.known;
    extend(dy, end);
    for (Index t = first; (t = kernels.find_overlap(x_sets, dy_sets, tap.bit, t, end)) < end; ++t) {
      for (PixelSet terms = x_sets[t] >> tap.bit & dy_sets[t]; terms != 0; terms &= terms - 1) {
        const int pixel = std::countr_zero(terms);
        const double term = double{phase.at(in, t, pixel + tap.bit)} * dy.at(out, t, pixel);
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
