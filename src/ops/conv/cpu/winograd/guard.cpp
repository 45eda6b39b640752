#include "ops/conv/cpu/winograd/guard.h"

#include <bit>

#include "ops/conv/cpu/winograd/terms.h"

namespace gradine {
namespace {

/// The most large values that a pixel needs to be strong. Where it needs so many, one of them may
/// meet a zero weight, as it may one that is small by chance.
constexpr Index kMostSeveral = 4;

}  // namespace

template <class T>
CorrelationGuard<T>::CorrelationGuard(Planner& plan, const WinogradProduct& product)
    : product_(product),
      kernels_(&WinogradGuardKernels<T>::get(plan.isa())),
      several_(std::clamp<Index>(product.in_channels() / 4, 2, kMostSeveral)),
      flags_(plan.temporary(Spec({kFlags}, DType::u8))),
      has_zero_(plan.temporary(Spec({product.y.shape()[1]}, DType::u8))),
      marks_(plan.temporary(Spec({product.y.count() / product.out_channels()}, DType::u8))) {
  const std::vector parts =
      product.flipped ? phases_of(product) : std::vector<Correlation>{product};
  for (Index i = 0; i < std::ssize(parts); ++i) {
    // Phase `i` of a data gradient begins at this pixel of dx.
    const Index first = (i / 2 * product.y.shape()[4] + i % 2) * product.groups();
    const Buffer marks = marks_.view(Spec({marks_.count() - first}, DType::u8), first);
    plan.with_own_scratch([&] { direct_.push_back(partial_correlation(plan, parts[i], marks)); });
  }
}

template <class T>
void CorrelationGuard<T>::begin(const Run& run) const {
  for (const Buffer* bytes : {&flags_, &has_zero_, &marks_})
    std::fill_n(run.data<std::uint8_t>(*bytes), bytes->count(), 0);
}

template <class T>
void CorrelationGuard<T>::check_filters(const Run& run, Index channel,
                                        const FilterBlock<T>& filters) const {
  bool has_zero = false;
  bool are_ordinary = kernels_->are_ordinary(filters, has_zero);
  // Among millions of weights, one may well be zero. A second in the same filter is no chance.
  for (Index i = 0; has_zero && are_ordinary && i < filters.ins; ++i) {
    for (const Index tap : filters.taps) {
      const T* const weights = filters.data + i * filters.in_stride + tap;
      for (Index o = 0; o < filters.outs; ++o) {
        if (weights[o] != 0) continue;
        const bool is_second =
            std::atomic_ref(run.data<std::uint8_t>(has_zero_)[channel + o]).exchange(1) != 0;
        if (is_second || several_ < kMostSeveral) are_ordinary = false;
      }
    }
  }
  if (!are_ordinary) flag(run, kAll).store(1);
}

template <class T>
template <class Visit>
void CorrelationGuard<T>::for_inputs(std::span<const WinogradPhase> phases, const TileBlock& tiles,
                                     const Visit& visit) const {
  TileList list;
  for (const WinogradPhase& phase : phases) {
    for (Index tap = 0; tap < product_.depth_taps(); ++tap) {
      const std::span inputs = phase.x_grid.list(tiles, tap, list);
      for (Index t = 0; t < std::ssize(inputs); ++t) visit(phase, t, inputs[t]);
    }
  }
}

template <class T>
TileBlock CorrelationGuard<T>::without_empty(const Run& run, Index group,
                                             const Block& tiles) const {
  const T* const x = run.data<T>(product_.x) + group * product_.in_channels();
  TileBlock result = TileBlock{tiles}.rest();
  for (const WinogradPhase& one : product_.phases) {
    if (result.skipped.none()) break;
    for_inputs(
        {&one, 1}, {tiles}, [&](const WinogradPhase& phase, Index t, const WinogradTile& tile) {
          if (result.skipped[t])
            result.skipped[t] = is_empty(*kernels_, x, product_.in_channels(), phase.x_grid, tile);
        });
  }
  return result;
}

template <class T>
void CorrelationGuard<T>::check_outputs(const Run& run, const Outputs& outputs,
                                        const Peaks<T>& peaks, Index count) const {
  std::array<T, kMostWinogradRows> tile_peaks;
  for (Index t = 0, kept = outputs.tiles.kept(); t < kept; ++t)
    tile_peaks[t] = kernels_->peak(peaks.data + t * peaks.tile_stride, count);
  if (product_.phases_share_y())
    return check_sums(run, product_.phases, outputs, tile_peaks.data());
  for (const WinogradPhase& phase : product_.phases)
    check_sums(run, {&phase, 1}, outputs, tile_peaks.data());
}

/// Checks the outputs that these phases add up to. `peaks` has one for each tile.
template <class T>
void CorrelationGuard<T>::check_sums(const Run& run, std::span<const WinogradPhase> phases,
                                     const Outputs& outputs, const T* peaks) const {
  const TileGrid& grid = phases.front().y_grid;
  TileList list;
  if (outputs.tiles.skipped.any()) {
    for (const WinogradTile& tile : grid.list(outputs.tiles.rest(), 0, list))
      set_to_bias(run, outputs, grid, tile, pixel_set(tile.rows, tile.columns));
  }
  // Under a single tap nothing is mixed.
  if (phases.front().window() == 1) return;

  // A window is faint unless it has a strong pixel. That is one with several values beside which
  // the peak is no outlier: a single one might meet a weight that is small by chance.
  const T* const x = run.data<T>(product_.x) + outputs.group * product_.in_channels();
  const std::span tiles = grid.list(outputs.tiles, 0, list);
  OutputSets faint{};
  std::ranges::transform(tiles, faint.begin(), [](const WinogradTile& tile) {
    return pixel_set(tile.rows, tile.columns);
  });
  for_inputs(phases, outputs.tiles,
             [&](const WinogradPhase& phase, Index t, const WinogradTile& tile) {
               if (peaks[t] < kLargestOperand)
                 faint[t] = windows_without(
                     x, phase, tile, peaks[t] / static_cast<T>(kOutlierRatio), several_, faint[t]);
             });
  if (std::ranges::none_of(faint, std::identity())) return;

  OutputSets empty = faint;
  for_inputs(phases, outputs.tiles,
             [&](const WinogradPhase& phase, Index t, const WinogradTile& tile) {
               empty[t] = windows_without(x, phase, tile, 0, 1, empty[t]);
             });
  for (Index t = 0; t < std::ssize(tiles); ++t) {
    set_to_bias(run, outputs, grid, tiles[t], empty[t]);
    if (outputs.channels.first == 0) mark(run, outputs.group, grid, tiles[t], faint[t] & ~empty[t]);
  }
}

/// Those of the outputs whose window holds no pixel with `wanted` values beyond `limit`.
template <class T>
PixelSet CorrelationGuard<T>::windows_without(const T* x, const WinogradPhase& phase,
                                              const WinogradTile& tile, T limit, Index wanted,
                                              PixelSet outputs) const {
  const PixelSet window = phase.window();
  const int last_tap = std::bit_width(window) - 1;
  PixelSet unseen = pixel_set(tile.rows, tile.columns);
  PixelSet without = 0;
  while (outputs != 0) {
    const int output = std::countr_zero(outputs);
    const PixelSet candidates = unseen & window << output;
    if (candidates == 0) {
      without |= PixelSet{1} << output;
      outputs &= ~without;
      continue;
    }
    // A window's last pixel lies in the most of the windows that follow, so four pixels settle an
    // ordinary tile.
    const int pixel = std::bit_width(candidates) - 1;
    unseen ^= PixelSet{1} << pixel;
    if (kernels_->has_large(x + phase.x_grid.offset(tile, pixel), product_.in_channels(), limit,
                            wanted)) {
      outputs &= ~(pixel > last_tap ? window << (pixel - last_tap) : window >> (last_tap - pixel));
    }
  }
  return without;
}

template <class T>
void CorrelationGuard<T>::set_to_bias(const Run& run, const Outputs& outputs, const TileGrid& grid,
                                      const WinogradTile& tile, PixelSet pixels) const {
  const Index first = outputs.group * product_.out_channels() + outputs.channels.first;
  for (; pixels != 0; pixels &= pixels - 1) {
    T* const y = run.data<T>(product_.y) + grid.offset(tile, std::countr_zero(pixels)) + first;
    if (product_.bias) {
      std::copy_n(run.data<T>(product_.bias) + first, outputs.channels.count, y);
    } else {
      std::fill_n(y, outputs.channels.count, T{0});
    }
  }
}

template <class T>
void CorrelationGuard<T>::mark(const Run& run, Index group, const TileGrid& grid,
                               const WinogradTile& tile, PixelSet pixels) const {
  if (pixels != 0 && flag(run, kAny).load() == 0) flag(run, kAny).store(1);
  for (; pixels != 0; pixels &= pixels - 1) {
    const Index pixel = grid.offset(tile, std::countr_zero(pixels));
    run.data<std::uint8_t>(marks_)[pixel / product_.out_channels() + group] = 1;
  }
}

template <class T>
bool CorrelationGuard<T>::recompute(const Run& run) const {
  if (has_marked_all(run)) {
    std::fill_n(run.data<std::uint8_t>(marks_), marks_.count(), 1);
  } else if (flag(run, kAny).load() == 0) {
    return false;
  }
  for (const Step& step : direct_) step(run);
  return true;
}

template <class T>
bool CorrelationGuard<T>::has_marked(const Run& run, Offsets pixels) const {
  const auto* const marks = run.data<std::uint8_t>(marks_);
  return std::ranges::any_of(pixels, [&](Index pixel) {
    const std::span groups(marks + pixel / product_.out_channels(), product_.groups());
    return std::ranges::any_of(groups, std::identity());
  });
}

template class CorrelationGuard<float>;
template class CorrelationGuard<double>;

}  // namespace gradine
