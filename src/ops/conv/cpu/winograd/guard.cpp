#include "ops/conv/cpu/winograd/guard.h"

#include <bit>

namespace gradine {

template <class T>
CorrelationGuard<T>::CorrelationGuard(Planner& plan, const WinogradProduct& product)
    : product_(product),
      kernels_(&WinogradGuardKernels<T>::get(plan.isa())),
      window_(pixel_set((1U << product.kernel_side()) - 1, (1U << product.kernel_side()) - 1)),
      flags_(plan.temporary(Spec({kFlags}, DType::u8))),
      marks_(plan.temporary(Spec({product.y.data.count() / product.out_channels()}, DType::u8))),
      direct_(partial_correlation(plan,
                                  {product.window, product.x.data, product.w, product.bias,
                                   product.y.data, product.flipped, product.epilogue},
                                  marks_)) {}

template <class T>
void CorrelationGuard<T>::begin(const Run& run) const {
  std::fill_n(run.data<std::uint8_t>(flags_), flags_.count(), 0);
  std::fill_n(run.data<std::uint8_t>(marks_), marks_.count(), 0);
}

template <class T>
void CorrelationGuard<T>::check_filters(const Run& run, const FilterBlock<T>& filters) const {
  if (!kernels_->are_ordinary(filters)) flag(run, kAll).store(1);
}

template <class T>
void CorrelationGuard<T>::check_tiles(const Run& run, Index group, const Block& tiles,
                                      const Peaks<T>& peaks, Index count) const {
  const T* const x = run.data<T>(product_.x.data) + group * product_.in_channels();
  TileList inputs;
  TileList outputs;
  std::array<T, kMostWinogradRows> tile_peaks;
  std::array<PixelSet, kMostWinogradRows> faint;
  product_.y.grid.list(tiles.first, 0, std::span(outputs).first(tiles.count));
  for (Index t = 0; t < tiles.count; ++t) {
    tile_peaks[t] = kernels_->peak(peaks.data + t * peaks.tile_stride, count);
    // The transforms of a tile of zeros are exact.
    faint[t] = tile_peaks[t] == 0 ? 0 : pixel_set(outputs[t].rows, outputs[t].columns);
  }
  for (Index tap = 0; tap < product_.depth_taps(); ++tap) {
    product_.x.grid.list(tiles.first, tap, std::span(inputs).first(tiles.count));
    for (Index t = 0; t < tiles.count; ++t) {
      if (tile_peaks[t] < kLargestOperand) {
        faint[t] = faint_windows(x, inputs[t], tile_peaks[t], faint[t]);
      }
    }
  }
  for (Index t = 0; t < tiles.count; ++t) mark(run, group, outputs[t], faint[t]);
}

/// Those of the outputs whose window holds no strong pixel. That is one with several values beside
/// which the peak is no outlier: a single one might meet a weight that is small by chance.
template <class T>
auto CorrelationGuard<T>::faint_windows(const T* x, const WinogradTile& tile, T peak,
                                        PixelSet outputs) const -> PixelSet {
  const Index channels = product_.in_channels();
  const Index several = std::clamp<Index>(channels / 4, 2, 4);
  const T limit = peak / static_cast<T>(kOutlierRatio);
  const int last_tap = std::bit_width(window_) - 1;
  PixelSet unseen = pixel_set(tile.rows, tile.columns);
  PixelSet faint = 0;
  while (outputs != 0) {
    const int output = std::countr_zero(outputs);
    const PixelSet candidates = unseen & window_ << output;
    if (candidates == 0) {
      faint |= PixelSet{1} << output;
      outputs &= ~faint;
      continue;
    }
    // A window's last pixel lies in the most of the windows that follow, so four pixels settle an
    // ordinary tile.
    const int pixel = std::bit_width(candidates) - 1;
    unseen ^= PixelSet{1} << pixel;
    if (kernels_->has_large(x + product_.x.grid.offset(tile, pixel), channels, limit, several)) {
      outputs &=
          ~(pixel > last_tap ? window_ << (pixel - last_tap) : window_ >> (last_tap - pixel));
    }
  }
  return faint;
}

template <class T>
void CorrelationGuard<T>::mark(const Run& run, Index group, const WinogradTile& tile,
                               PixelSet outputs) const {
  if (outputs != 0 && flag(run, kAny).load() == 0) flag(run, kAny).store(1);
  for (; outputs != 0; outputs &= outputs - 1) {
    const Index pixel = product_.y.grid.offset(tile, std::countr_zero(outputs));
    run.data<std::uint8_t>(marks_)[pixel / product_.out_channels() + group] = 1;
  }
}

template <class T>
void CorrelationGuard<T>::recompute(const Run& run) const {
  if (has_marked_all(run)) std::fill_n(run.data<std::uint8_t>(marks_), marks_.count(), 1);
  if (has_marked_all(run) || flag(run, kAny).load() != 0) direct_(run);
}

template class CorrelationGuard<float>;
template class CorrelationGuard<double>;

}  // namespace gradine
