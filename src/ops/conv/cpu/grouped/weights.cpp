#include "ops/conv/cpu/grouped/weights.h"

#include "ops/conv/cpu/grouped/kernels.h"

namespace gradine {

bool PackedWeights::can_read(const Spec& w) {
  Index taps = 1;
  for (int axis = w.rank() - 1; axis >= 3; taps *= w.shape()[axis--]) {
    if (w.shape()[axis] > 1 && w.strides()[axis] != taps) return false;
  }
  return true;
}

PackedWeights::PackedWeights(const Buffer& w, const std::vector<Index>& order, Index line, Isa isa)
    : w_(w),
      cell_(size_of(w.dtype())),
      line_(line),
      places_(Shape(part_of(w.shape(), 3)).product(), -1),
      transpose_(CopyKernels::get(isa).transpose) {
  Index count = 0;
  for (const Index tap : order) places_[tap] = count++ * line * cell_;
  for (Index& place : places_) {
    if (place < 0) place = count++ * line * cell_;
  }
}

/// Calls `visit(line, filters, packed)` with the byte offsets of each lane's taps in `w`, and of
/// the plane among the packed weights.
template <class Visit>
void PackedWeights::for_each_plane(const ChannelLines& lines, Index first, Index last,
                                   const Visit& visit) const {
  const Index plane_bytes = std::ssize(places_) * line_ * cell_;
  Index packed = first * lines.ring() * lines.planes() * plane_bytes;
  std::array<Index, kLineChannels<float>> filters{};
  for (Index line = first; line < last; ++line) {
    for (Index rotation = 0; rotation < lines.ring(); ++rotation) {
      for (Index plane = 0; plane < lines.planes(); ++plane, packed += plane_bytes) {
        lines.list_weights(line, rotation, plane, filters.data());
        visit(line, filters.data(), packed);
      }
    }
  }
}

void PackedWeights::pack(const Run& run, const ChannelLines& lines, Index first, Index last,
                         void* packed) const {
  const std::byte* const w = run.data<std::byte>(w_);
  for_each_plane(lines, first, last, [&](Index, const Index* filters, Index at) {
    transpose_({w, filters}, {static_cast<std::byte*>(packed) + at, places_.data()},
               std::ssize(places_), line_, cell_);
  });
}

void PackedWeights::unpack(const Run& run, const ChannelLines& lines, Index first, Index last,
                           const void* packed) const {
  auto* const w = run.data<std::byte>(w_);
  for_each_plane(lines, first, last, [&](Index line, const Index* filters, Index at) {
    const auto [begin, end] = lines.own_lanes(line);
    transpose_({static_cast<const std::byte*>(packed) + at + begin * cell_, places_.data()},
               {w, filters + begin}, end - begin, std::ssize(places_), cell_);
  });
}

}  // namespace gradine
