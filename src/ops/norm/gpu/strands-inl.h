// The kernels that sweep over all of a batch or group norm's data. Only .cu files include this.
#pragma once

#include "ops/norm/gpu/slopes-inl.h"

namespace gradine::gpu {

/// Up to four neighbours in a strand.
struct StrandFloat4 {
  Index offset;
  /// Within the set.
  Index image;
  int count;
};

/// A member of the team of one part of a strand.
class Strand : public Member {
 public:
  GRADINE_DEVICE Strand(const Thread& thread, const ChannelSweep& sweep)
      : Member(thread, sweep.teams), sweep_(sweep), set_(team()) {
    first_channel_ = sweep.strands.peel(set_) * (sweep.planar() ? 1 : kFloat4Size);
    part_ = sweep.parts.peel(set_);
    channels_ = sweep.planar() ? 1 : float4_count(first_channel_, sweep.channels);
    if (set_ >= sweep.sets) channels_ = 0;
    origin_ = set_ * sweep.images * sweep.image_values + first_channel_ * sweep.positions;
  }

  GRADINE_DEVICE Index set() const { return set_; }
  GRADINE_DEVICE Index part() const { return part_; }
  GRADINE_DEVICE Index first_channel() const { return first_channel_; }
  /// 0 for a team past the last.
  GRADINE_DEVICE int channels() const { return channels_; }

  /// `value(channel)` for each element of a float4.
  template <class Value>
  GRADINE_DEVICE auto by_channel(const Value& value) const {
    Float4<decltype(value(0))> vector{};
#pragma unroll
    for (int c = 0; c < kFloat4Size; ++c)
      vector[c] = c < channels_ ? value(first_channel_ + c) : vector[0];
    return vector;
  }

  /// Calls `visit(place, x, dy)` on this member's float4s. Two loads are in flight at a time: those
  /// of x and dy, or without a dy, those of two places. x may be left out beside a dy.
  template <class T, class Visit>
  GRADINE_DEVICE void for_each_float4(const Reals<T>& x, const Reals<T>& dy,
                                      const Visit& visit) const {
    const Index first = part_ * sweep_.part_float4s;
    const auto count = static_cast<int>(
        channels_ == 0 ? 0 : std::min(sweep_.part_float4s, sweep_.float4s - first));
    const int apart = dy ? 0 : team_size();
#pragma unroll 1
    for (int own = rank(); own < count; own += team_size() + apart) {
      const StrandFloat4 one = place(first + own);
      const StrandFloat4 other = own + apart < count ? place(first + own + apart) : StrandFloat4();
      const Float4<T> xs = x ? load_float4(x, one.offset, one.count) : Float4<T>();
      const Float4<T> second = load_float4(dy ? dy : x, other.offset, other.count);
      visit(one, xs, dy ? second : Float4<T>());
      if (!dy && other.count > 0) visit(other, second, Float4<T>());
    }
  }

 private:
  GRADINE_DEVICE StrandFloat4 place(Index vector) const {
    const Index position = sweep_.planar() ? sweep_.image_float4s.peel(vector) * kFloat4Size : 0;
    return {origin_ + vector * sweep_.image_values + position, vector,
            sweep_.planar() ? float4_count(position, sweep_.positions) : channels_};
  }

  const ChannelSweep& sweep_;
  Index set_;
  Index part_;
  Index first_channel_;
  Index origin_;
  int channels_;
};

/// The center about which all parts of a group take their moments, so that those can be added.
template <class T>
GRADINE_DEVICE T group_center(const ChannelSweep& sweep, const Reals<T>& x, Index set,
                              Index group) {
  if (sweep.group_values() == 0) return 0;
  return center_from([&](Index fifths) {
    const Index image = set * sweep.images + sweep.images * fifths / 5;
    const Index channel = group * sweep.group_channels + sweep.group_channels * fifths / 5;
    const Index position = sweep.positions * fifths / 5;
    return load(x, (image * sweep.channels + channel) * sweep.positions + position);
  });
}

template <class T, class Gate>
GRADINE_DEVICE auto gate_of(const Gate& gate, const Strand& strand) {
  if constexpr (std::is_same_v<Gate, NoGate>) {
    return [](const Float4<T>& /*xs*/, const Float4<T>& dys) { return dys; };
  } else {
    return gate.for_strand(strand);
  }
}

template <class T, class Gate>
GRADINE_DEVICE void SumChannels<T, Gate>::operator()(const Thread& thread, Shared& scratch) const {
  const Strand strand(thread, sweep);
  const Float4<T> centers = strand.by_channel([&](Index channel) -> T {
    const Index group = sweep.channel_groups.quotient(channel);
    if (!mean) return group_center(sweep, x, strand.set(), group);
    return image_inverse ? 0 : load(mean, strand.set() * sweep.groups.value() + group);
  });
  const auto gated = gate_of<T>(gate, strand);
  Float4<T> sums{};
  Float4<T> products{};
  strand.for_each_float4(
      x, dy, [&](const StrandFloat4& place, const Float4<T>& xs, const Float4<T>& given) {
        const Float4<T> dys = gated(xs, given);
        const T image_mean = image_inverse ? load(mean, place.image) : 0;
        const T inverse = load_or(image_inverse, place.image, 1);
        for (int c = 0; c < kFloat4Size; ++c) {
          const T deviation = c < place.count ? (xs[c] - (centers[c] + image_mean)) * inverse : 0;
          const T g = dy && c < place.count ? dys[c] : deviation;
          sums[c] += g;
          products[c] = std::fma(g, deviation, products[c]);
        }
      });

  const auto finish = [&](int c, const norm::Slopes& own) {
    const norm::Slopes total = strand.reduce(own, scratch, JoinSlopes());
    if (strand.rank() != 0 || c >= strand.channels()) return;
    const Index channel = strand.set() * sweep.channels + strand.first_channel() + c;
    partials[channel * sweep.parts.value() + strand.part()] = total;
  };
  if (sweep.planar()) {
    norm::Slopes all;
    for (int c = 0; c < kFloat4Size; ++c) all += {sums[c], products[c]};
    return finish(0, all);
  }
#pragma unroll
  for (int c = 0; c < kFloat4Size; ++c) finish(c, {sums[c], products[c]});
}

template <class T, class Gate>
GRADINE_DEVICE void ApplyAffines<T, Gate>::operator()(const Thread& thread) const {
  const Strand strand(thread, sweep);
  const Float4<norm::Affine<T>> own = strand.by_channel(
      [&](Index channel) { return affines[strand.set() * sweep.channels + channel]; });
  const auto gated = gate_of<T>(gate, strand);
  strand.for_each_float4(
      x, dy, [&](const StrandFloat4& place, const Float4<T>& xs, const Float4<T>& given) {
        const Float4<T> dys = gated(xs, given);
        store_float4(result, place.offset, place.count, float4_of([&](int c) {
                       return std::fma(dys[c], own[c].gain, maps_x ? mapped(own[c], xs[c]) : 0);
                     }));
      });
}

template <class T, class Gate = NoGate>
KernelTable strand_kernels() {
  return kernels<SumChannels<T, Gate>, ApplyAffines<T, Gate>>();
}

}  // namespace gradine::gpu
