#include "ops/conv/cpu/winograd/gradient_guard.h"

#include <bit>
#include <cmath>

namespace gradine {
namespace {

/// The most tiles of one direct product. An odd count spreads its channels over the cache's sets.
constexpr Index kTilesAProduct = 15;

std::vector<PhaseTap> taps_of(const WinogradProduct& product) {
  const Index stride = product.window.back().stride;
  std::vector<PhaseTap> taps;
  for (Index i = 0; i < product.kernel_side(); ++i) {
    for (Index j = 0; j < product.kernel_side(); ++j)
      taps.push_back({i % stride * stride + j % stride,
                      static_cast<int>(i / stride * kBitsARow + j / stride)});
  }
  return taps;
}

bool has_bit(unsigned bits, Index i) { return (bits >> i & 1U) != 0; }

/// Whether the entries may be counts, such as those of a mask under a `dy` of ones. Whole numbers
/// have whole peaks, and other data next to never has them in all these channels.
template <class T>
bool may_count(const GradientRow<T>& row) {
  const auto is_whole = [](T peak) { return peak == std::floor(peak); };
  const std::span dy_peaks(row.dy_peaks, row.outs);
  return row.x_peak > 0 && is_whole(row.x_peak) && std::ranges::all_of(dy_peaks, is_whole) &&
         std::ranges::max(dy_peaks) > 0;
}

}  // namespace

template <class T>
GradientGuard<T>::GradientGuard(Planner& plan, const WinogradProduct& product, const Sizes& most,
                                Index tasks)
    : product_(product),
      kernels_(&WinogradGuardKernels<T>::get(plan.isa())),
      gemm_(&gemm::float_microkernel<T>(plan.isa())),
      taps_(taps_of(product)),
      at_once_(
          std::min(kTilesAProduct, most.points / (kWinogradPoints * std::ssize(product.phases)))),
      pitch_(odd_lines<PixelSet>(most.tiles)),
      tiles_(plan.worker_scratch<WinogradTile>((std::ssize(product.phases) + 1) * pitch_, tasks)),
      sets_(plan.worker_scratch<PixelSet>(
          (std::ssize(product.phases) * most.ins + most.outs) * pitch_, tasks)),
      tables_(plan.worker_scratch<Index>(2 * most.ins * std::ssize(taps_), tasks)) {}

template <class T>
const T* GradientGuard<T>::x_of(const Run& run, const GradientBlock<T>& block) const {
  return run.data<T>(product_.x) + block.group * product_.in_channels() + block.ins.first;
}

template <class T>
const T* GradientGuard<T>::dy_of(const Run& run, const GradientBlock<T>& block) const {
  return run.data<T>(product_.y) + block.group * product_.out_channels() + block.outs.first;
}

template <class T>
TileBlock GradientGuard<T>::without_empty(const Run& run, const GradientBlock<T>& block,
                                          const Block& tiles) const {
  TileBlock result{tiles};
  TileList list;
  const TileGrid& grid = product_.phases.front().y_grid;
  const T* const dy = dy_of(run, block) - block.outs.first;
  const std::span outputs = grid.list(result, 0, list);
  for (Index t = 0; t < tiles.count; ++t)
    result.skipped[t] = is_empty(*kernels_, dy, product_.out_channels(), grid, outputs[t]);
  if (result.skipped.none()) return result;
  for (const WinogradPhase& phase : product_.phases) {
    for (const WinogradTile& tile : phase.x_grid.list(result.rest(), block.ins.depth_tap, list)) {
      std::array<Index, kWinogradPoints> pixels;
      std::size_t count = 0;
      for (PixelSet inside = pixel_set(tile.rows, tile.columns); inside != 0; inside &= inside - 1)
        pixels[count++] = phase.x_grid.offset(tile, std::countr_zero(inside));
      kernels_->raise_peaks(x_of(run, block), Offsets(pixels).first(count), block.ins.count,
                            block.x_peaks);
    }
  }
  return result;
}

template <class T>
OwnTerms<T> GradientGuard<T>::terms_of(const Run& run, const GradientBlock<T>& block,
                                       int worker) const {
  WinogradTile* tiles = run.data(tiles_, worker);
  PixelSet* sets = run.data(sets_, worker);
  OwnTerms<T> terms{*kernels_, block.tiles};
  for (std::size_t i = 0; i < product_.phases.size(); ++i) {
    terms.x[i] = {&product_.phases[i].x_grid, x_of(run, block), block.ins, tiles, sets, pitch_};
    tiles += pitch_;
    sets += block.ins.count * pitch_;
  }
  terms.dy = {
      &product_.phases.front().y_grid, dy_of(run, block), {block.outs}, tiles, sets, pitch_};
  return terms;
}

/// Whether all small entries of one input channel and one panel could be settled. They share a
/// budget of terms, which takes about a third of the time that the GEMM would.
template <class T>
bool GradientGuard<T>::settle(const GradientRow<T>& row, OwnTerms<T>& terms, Index in,
                              Index first_out) const {
  SmallEntries<T> small;
  kernels_->find_small(row, small);
  Index budget = terms.tiles.count * kWinogradPoints / 2;
  for (std::uint64_t outs = small.outs; outs != 0; outs &= outs - 1) {
    const int o = std::countr_zero(outs);
    // Zeros cannot be skipped beside an infinity, with which they make NaN.
    if (std::isnan(small.limits[o])) return false;
    for (auto taps = static_cast<unsigned>(small.taps[o]); taps != 0; taps &= taps - 1) {
      const int tap = std::countr_zero(taps);
      if (!terms.settle(row.entries[row.taps[tap] + o], in, first_out + o, taps_[tap],
                        small.limits[o], budget)) {
        return false;
      }
    }
  }
  return true;
}

template <class T>
auto GradientGuard<T>::check(const GradientBlock<T>& block, OwnTerms<T>& terms, Index in,
                             const T* point_peaks) const -> Doubt {
  Doubt doubt{in, {}};
  for (Index o = 0, panel = 0; o < block.outs.count; o += gemm_->nr, ++panel) {
    const GradientRow<T> row{.entries = block.entries.data + in * block.entries.in_stride + o,
                             .outs = std::min(gemm_->nr, block.outs.count - o),
                             .taps = block.entries.taps,
                             .x_peak = block.x_peaks[in],
                             .dy_peaks = block.dy_peaks + o,
                             .point_peaks = point_peaks + o};
    if (may_count(row) || !settle(row, terms, in, o)) doubt.panels.set(panel);
  }
  return doubt;
}

/// Copies the channels in doubt of one phase to [doubts, tiles, 6, 6], with zeros for the padding.
template <class T>
void GradientGuard<T>::gather(const T* x, const TileGrid& grid, std::span<const WinogradTile> tiles,
                              std::span<const Doubt> doubts, T* patches) const {
  const Index pitch = std::ssize(tiles) * kWinogradPoints;
  for (const WinogradTile& tile : tiles) {
    for (int i = 0; i < kWinogradSide; ++i) {
      for (int j = 0; j < kWinogradSide; ++j, ++patches) {
        const bool is_inside = has_bit(tile.rows, i) && has_bit(tile.columns, j);
        const Index pixel = grid.offset(tile, i, j);
        for (Index k = 0; k < std::ssize(doubts); ++k) {
          patches[k * pitch] = is_inside ? x[pixel + doubts[k].in] : 0;
        }
      }
    }
  }
}

/// Leaves [doubts, taps, output channels] in the block's sums. The GEMM's depth is pixels of dy.
template <class T>
void GradientGuard<T>::sum_directly(const Run& run, const GradientBlock<T>& block,
                                    std::span<const Doubt> doubts, int worker) const {
  const Index rows = std::ssize(doubts) * std::ssize(taps_);
  const TileGrid& dy_grid = product_.phases.front().y_grid;
  Index* const patch_rows = run.data(tables_, worker);
  Index* const sum_rows = patch_rows + rows;
  for (Index row = 0; row < rows; ++row) sum_rows[row] = row * block.outs.count;

  for (Index done = 0; done < block.tiles.count; done += at_once_) {
    const Index count = std::min(at_once_, block.tiles.count - done);
    TileList list;
    const std::span tiles = std::span(list).first(count);
    const Index channel_size = count * kWinogradPoints;
    const Index phase_size = std::ssize(doubts) * channel_size;
    for (Index i = 0; i < std::ssize(product_.phases); ++i) {
      const TileGrid& grid = product_.phases[i].x_grid;
      grid.list(block.tiles.first + done, block.ins.depth_tap, tiles);
      gather(x_of(run, block), grid, tiles, doubts, block.patches + i * phase_size);
    }
    for (Index k = 0, row = 0; k < std::ssize(doubts); ++k) {
      for (const auto [phase, bit] : taps_) {
        patch_rows[row++] = phase * phase_size + k * channel_size +
                            Index{bit} / kBitsARow * kWinogradSide + bit % kBitsARow;
      }
    }

    std::array<Index, kTilesAProduct * kLargestTile * kLargestTile> patch_pixels;
    std::array<Index, kTilesAProduct * kLargestTile * kLargestTile> dy_pixels;
    Index depth = 0;
    dy_grid.list(block.tiles.first + done, 0, tiles);
    for (Index t = 0; t < count; ++t) {
      for (int i = 0; i < std::popcount(tiles[t].rows); ++i) {
        for (int j = 0; j < std::popcount(tiles[t].columns); ++j, ++depth) {
          patch_pixels[depth] = t * kWinogradPoints + Index{i} * kWinogradSide + j;
          dy_pixels[depth] = dy_grid.offset(tiles[t], i, j);
        }
      }
    }
    gemm_->pack(dy_of(run, block), Offsets(dy_pixels).first(depth), block.outs.count,
                {block.panels, gemm_->nr, depth * gemm_->nr});
    gemm_->multiply({.rows = rows,
                     .columns = block.outs.count,
                     .depth = depth,
                     .a = block.patches,
                     .a_rows = patch_rows,
                     .a_depth = patch_pixels.data(),
                     .b = block.panels,
                     .b_panel_stride = depth * gemm_->nr,
                     .c = block.sums,
                     .c_rows = sum_rows,
                     .accumulate = done > 0});
  }
}

template <class T>
void GradientGuard<T>::recompute(const Run& run, const GradientBlock<T>& block,
                                 std::span<const Doubt> doubts, int worker) const {
  if (doubts.empty()) return;
  sum_directly(run, block, doubts, worker);
  const T* sums = block.sums;
  for (const Doubt& doubt : doubts) {
    for (const Index tap : block.entries.taps) {
      T* const entries = block.entries.data + doubt.in * block.entries.in_stride + tap;
      for (Index o = 0; o < block.outs.count; o += gemm_->nr) {
        if (!doubt.panels[o / gemm_->nr]) continue;
        std::copy_n(sums + o, std::min(gemm_->nr, block.outs.count - o), entries + o);
      }
      sums += block.outs.count;
    }
  }
}

template class GradientGuard<float>;
template class GradientGuard<double>;

}  // namespace gradine
