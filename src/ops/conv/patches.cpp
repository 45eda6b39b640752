#include "ops/conv/patches.h"

#include <cstring>

namespace gradine {
namespace {

/// Enough rows to pay for streaming the weights once a box, and few enough that a depth block of
/// them (200 x 256 floats) stays in L2. It holds 14 x 14 and four 7 x 7 images whole.
constexpr Index kBoxPixels = 200;
/// Under a kernel with height, a wider box would be so flat that its patch is mostly border.
constexpr Index kBoxWidth = 32;

/// Pixels that lie a multiple of four cache lines apart would crowd into a few cache sets.
Index pitch_for(Index channels, Index element) {
  return channels * element % (4 * kCacheLine) == 0 ? channels + kCacheLine / element : channels;
}

}  // namespace

void list_offsets(const Box& box, const Pixel& strides, Index* offsets) {
  const auto at = [&](int axis, Index i) { return (box.first[axis] + i) * strides[axis]; };
  for (Index n = 0; n < box.extents[0]; ++n) {
    for (Index d = 0; d < box.extents[1]; ++d) {
      for (Index h = 0; h < box.extents[2]; ++h) {
        const Index row = at(0, n) + at(1, d) + at(2, h);
        for (Index w = 0; w < box.extents[3]; ++w) *offsets++ = row + at(3, w);
      }
    }
  }
}

Index Patches::Axis::length(Index positions) const {
  return by_taps ? positions * window.kernel : (positions - 1) * window.stride + window.reach();
}

Index Patches::Axis::input_at(Index first_position, Index slot) const {
  if (!by_taps) return window.input_at(first_position, 0) + slot;
  return window.input_at(first_position + slot / window.kernel, slot % window.kernel);
}

Patches::Patches(const Window& window, const Spec& x, Index channels, Isa isa)
    : outputs_{x.shape()[0], window[0].out, window[1].out, window[2].out},
      x_strides_(pixel_strides(x)),
      element_(size_of(x.dtype())),
      move_(CopyKernels::get(isa).mover(x.dtype())) {
  Index room = kBoxPixels;
  for (int axis = kSpatialAxes; axis >= 0; --axis) {
    const bool is_narrow = axis == kSpatialAxes && window[1].kernel > 1 && window[1].out > 1;
    box_extents_[axis] = even_part(outputs_[axis], is_narrow ? kBoxWidth : room);
    room /= box_extents_[axis];
  }
  for (int axis = 0; axis <= kSpatialAxes; ++axis) {
    counts_.push_back(ceil_div(outputs_[axis], box_extents_[axis]));
  }

  strides_[kSpatialAxes] = pitch_for(channels, element_);
  for (int i = kSpatialAxes - 1; i >= 0; --i) {
    const Index positions = box_extents_[i + 1];
    const Axis stretch{window[i], false};
    const Axis taps{window[i], true};
    const bool has_taps = window[i].kernel > 0;
    axes_[i] = has_taps && stretch.length(positions) <= taps.length(positions) ? stretch : taps;
    strides_[i] = checked_mul(strides_[i + 1], axes_[i].length(positions));
  }
}

Box Patches::box(Index index) const {
  const Dims place = unravel(index, counts_);
  Box box{};
  for (int axis = 0; axis <= kSpatialAxes; ++axis) {
    box.first[axis] = place[axis] * box_extents_[axis];
    box.extents[axis] = std::min(box_extents_[axis], outputs_[axis] - box.first[axis]);
  }
  return box;
}

std::vector<Index> Patches::tap_offsets() const {
  Box taps{{}, {1}};
  Pixel strides = strides_;
  for (int i = 0; i < kSpatialAxes; ++i) {
    taps.extents[i + 1] = axes_[i].window.kernel;
    strides[i + 1] *= axes_[i].tap_step();
  }
  std::vector<Index> offsets(taps.pixels());
  list_offsets(taps, strides, offsets.data());
  return offsets;
}

void Patches::list_positions(const Box& box, Index* offsets) const {
  Pixel strides = strides_;
  for (int i = 0; i < kSpatialAxes; ++i) strides[i + 1] *= axes_[i].position_step();
  list_offsets({{}, box.extents}, strides, offsets);
}

void Patches::gather(const void* x, const Box& box, Index channels, void* patch) const {
  if (size() == 0) return;
  const auto& [depth, height, width] = axes_;
  for (Index n = 0; n < box.extents[0]; ++n) {
    for (Index d = 0; d < depth.length(box.extents[1]); ++d) {
      for (Index h = 0; h < height.length(box.extents[2]); ++h) {
        const Index slot = n * strides_[0] + d * strides_[1] + h * strides_[2];
        std::byte* const to = static_cast<std::byte*>(patch) + slot * element_;
        const Index in_d = depth.input_at(box.first[1], d);
        const Index in_h = height.input_at(box.first[2], h);
        if (in_d < 0 || in_d >= depth.window.in || in_h < 0 || in_h >= height.window.in ||
            width.window.in == 0) {
          std::memset(to, 0, strides_[2] * element_);
          continue;
        }
        const Index row =
            (box.first[0] + n) * x_strides_[0] + in_d * x_strides_[1] + in_h * x_strides_[2];
        gather_row(static_cast<const std::byte*>(x) + row * element_, box, channels, to);
      }
    }
  }
}

void Patches::gather_row(const std::byte* row, const Box& box, Index channels,
                         std::byte* to) const {
  const Axis& axis = axes_.back();
  const WindowAxis& window = axis.window;
  const Index first = window.input_at(box.first.back(), 0);
  const Index positions = box.extents.back();
  if (!axis.by_taps || window.kernel == 1) {
    copy_pixels(row, first, axis.by_taps ? window.stride : 1, axis.length(positions), channels, to);
    return;
  }
  for (Index i = 0; i < positions; ++i) {
    copy_pixels(row, first + i * window.stride, window.dilation, window.kernel, channels,
                to + i * window.kernel * strides_.back() * element_);
  }
}

/// Copies `count` pixels, `step` apart from `first` on, with zeros for those outside the row.
void Patches::copy_pixels(const std::byte* row, Index first, Index step, Index count,
                          Index channels, std::byte* to) const {
  const Index pitch = strides_.back();
  const Index x_pitch = x_strides_.back();
  const Index begin = std::clamp<Index>(ceil_div(-first, step), 0, count);
  const Index end = std::clamp(ceil_div(axes_.back().window.in - first, step), begin, count);
  std::memset(to, 0, begin * pitch * element_);
  std::memset(to + end * pitch * element_, 0, (count - end) * pitch * element_);
  if (begin == end) return;

  const std::byte* const from = row + (first + begin * step) * x_pitch * element_;
  to += begin * pitch * element_;
  if (step * x_pitch == channels && pitch == channels) {
    std::memcpy(to, from, (end - begin) * pitch * element_);
  } else {
    move_({from, step * x_pitch, 1}, {to, pitch, 1}, end - begin, channels);
  }
}

}  // namespace gradine
