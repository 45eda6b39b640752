#include "ops/conv/cpu/patches.h"

#include <cstring>

namespace gradine {
namespace {

/// Pixels that lie a multiple of four cache lines apart would crowd into a few cache sets.
bool is_crowded(Index pitch, Index element) { return pitch * element % (4 * kCacheLine) == 0; }

bool is_pointwise_inside(const WindowAxis& axis) {
  return axis.kernel == 1 && axis.pad_begin <= 0 && axis.input_at(axis.out - 1, 0) < axis.in;
}

}  // namespace

Index Patches::Axis::length(Index positions) const {
  return by_taps ? positions * window.kernel : (positions - 1) * window.stride + window.reach();
}

Index Patches::Axis::input_at(Index first_position, Index slot) const {
  if (!by_taps) return window.input_at(first_position, 0) + slot;
  return window.input_at(first_position + slot / window.kernel, slot % window.kernel);
}

Patches::Patches(const Window& window, const Spec& x, Index channels, Index most_pixels, Isa isa,
                 Index images)
    : SpatialTiles(x.shape(), window, most_pixels, images),
      x_strides_(pixel_strides(x)),
      element_(size_of(x.dtype())),
      in_place_(std::ranges::all_of(window, is_pointwise_inside)),
      move_(CopyKernels::get(isa).mover(x.dtype())) {
  Pixel x_steps = x_strides_;
  for (int i = 0; i < kSpatialAxes; ++i) x_steps[i + 1] *= window[i].out > 1 ? window[i].stride : 1;
  x_pitch_ = x_steps.back();

  // The GEMM interleaves the images, which makes a pixel so much larger.
  const Index cell = images * element_;
  strides_[kSpatialAxes] = channels + (is_crowded(channels, cell) ? kCacheLine / cell : 0);
  for (int i = kSpatialAxes - 1; i >= 0; --i) {
    const Index positions = largest().extents[i + 1];
    const Axis stretch{window[i], false};
    const Axis taps{window[i], true};
    const bool has_taps = window[i].kernel > 0;
    axes_[i] = has_taps && stretch.length(positions) <= taps.length(positions) ? stretch : taps;
    strides_[i] = checked_mul(strides_[i + 1], axes_[i].length(positions));
  }
  Pixel steps = strides_;
  for (int i = 0; i < kSpatialAxes; ++i) steps[i + 1] *= axes_[i].position_step();
  positions_ = PixelOffsets(*this, in_place_ ? x_steps : steps);
}

std::vector<Index> Patches::tap_offsets() const {
  SpatialTile taps{{}, {1}};
  Pixel strides = strides_;
  for (int i = 0; i < kSpatialAxes; ++i) {
    taps.extents[i + 1] = axes_[i].window.kernel;
    strides[i + 1] *= axes_[i].tap_step();
  }
  std::vector<Index> offsets(taps.pixels());
  list_offsets(taps, strides, offsets.data());
  return offsets;
}

Index Patches::corner_of(const SpatialTile& box) const {
  Pixel input = box.first;
  for (int i = 0; i < kSpatialAxes; ++i) input[i + 1] = axes_[i].window.input_at(input[i + 1], 0);
  return offset_of(input, x_strides_);
}

template <class Visit>
void Patches::for_each_line(const SpatialTile& box, const Visit& visit) const {
  const auto& [depth, height, width] = axes_;
  const WindowAxis& window = width.window;
  const Index positions = box.extents.back();
  const bool by_positions = width.by_taps && window.kernel > 1;
  const Index step = by_positions ? window.dilation : (width.by_taps ? window.stride : 1);
  const Index count = by_positions ? window.kernel : width.length(positions);
  if (strides_[0] == 0) return;

  for (Index i = 0; i < (by_positions ? positions : 1); ++i) {
    const Index first = window.input_at(box.first.back() + i, 0);
    const Index begin = std::clamp<Index>(ceil_div(-first, step), 0, count);
    const Index end = std::clamp(ceil_div(window.in - first, step), begin, count);
    for (Index n = 0; n < box.extents[0]; ++n) {
      for (Index d = 0; d < depth.length(box.extents[1]); ++d) {
        for (Index h = 0; h < height.length(box.extents[2]); ++h) {
          const Pixel from{box.first[0] + n, depth.input_at(box.first[1], d),
                           height.input_at(box.first[2], h), first + begin * step};
          const bool inside = from[1] >= 0 && from[1] < depth.window.in && from[2] >= 0 &&
                              from[2] < height.window.in && begin < end;
          visit(PatchRow{offset_of({n, d, h, i * count}, strides_), count, begin,
                         inside ? end : begin, inside ? offset_of(from, x_strides_) : 0,
                         step * x_strides_.back()});
        }
      }
    }
  }
}

void Patches::gather(const std::byte* x, const SpatialTile& box, Index channels,
                     std::byte* scratch) const {
  if (in_place_) return;
  const Index pitch = strides_.back();
  const Index bytes = pitch * element_;
  for_each_line(box, [&](const PatchRow& line) {
    std::byte* const to = scratch + line.to * element_;
    std::memset(to, 0, line.begin * bytes);
    std::memset(to + line.end * bytes, 0, (line.count - line.end) * bytes);
    if (line.begin == line.end) return;
    const std::byte* const from = x + line.from * element_;
    if (line.step == channels && pitch == channels) {
      std::memcpy(to + line.begin * bytes, from, (line.end - line.begin) * bytes);
    } else {
      move_({from, line.step, 1}, {to + line.begin * bytes, pitch, 1}, line.end - line.begin,
            channels);
    }
  });
}

void Patches::queue_prefetch(const void* x, const SpatialTile& box, Index channels,
                             PrefetchQueue& prefetches) const {
  for_each_line(box, [&](const PatchRow& line) {
    prefetches.add_rows(static_cast<const std::byte*>(x) + line.from * element_,
                        line.end - line.begin, line.step * element_, channels * element_);
  });
}

}  // namespace gradine
