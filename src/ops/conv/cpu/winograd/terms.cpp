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
Nonzeros<T>::Nonzeros(const WinogradGuardKernels<T>& kernels, const TileGrid& grid, const T* data,
                      const Block& tiles, const WinogradSlice& channels, const Scratch& scratch)
    : kernels_(kernels),
      grid_(grid),
      data_(data),
      tiles_(tiles),
      channels_(channels),
      scratch_(scratch),
      step_(golden_step(tiles.count)) {}

template <class T>
void Nonzeros<T>::extend(Index count) {
  for (Index t = known_; t < count; ++t) {
    grid_.list(tiles_.first + t * step_ % tiles_.count, channels_.depth_tap,
               {scratch_.tiles + t, 1});
  }
  kernels_.find_nonzeros({.pixels = data_,
                          .row_stride = grid_.row_stride(),
                          .column_stride = grid_.column_stride(),
                          .tiles = {scratch_.tiles + known_, scratch_.tiles + count},
                          .channels = channels_.count,
                          .sets = scratch_.sets + known_,
                          .pitch = scratch_.pitch});
  known_ = count;
}

template <class T>
bool OwnTerms<T>::settle(T& entry, Index in, Index out, int tap, T limit, Index& budget) {
  const PixelSet* const x_sets = x.sets(in);
  const PixelSet* const dy_sets = dy.sets(out);
  double sum = 0;
  double magnitudes = 0;
  for (Index first = 0; first < tiles; first = x.known()) {
    if (first == x.known()) {
      x.extend(std::min(2 * first + 2, tiles));
      dy.extend(x.known());
    }
    const Index end = x.known();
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

template class Nonzeros<float>;
template class Nonzeros<double>;
template struct OwnTerms<float>;
template struct OwnTerms<double>;

}  // namespace gradine
