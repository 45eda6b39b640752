// Batch and group norm.
#include "ops/norm/gpu/slopes-inl.h"

namespace gradine::gpu {
namespace {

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

  /// Calls `visit(place, x, dy)` on this member's float4s, two of which are in flight at a time.
  template <class T, class Visit>
  GRADINE_DEVICE void for_each_float4(const Reals<T>& x, const Reals<T>& dy,
                                      const Visit& visit) const {
    const Index first = part_ * sweep_.part_float4s;
    const Index end = channels_ == 0 ? 0 : std::min(first + sweep_.part_float4s, sweep_.float4s);
    for (Index vector = first + rank(); vector < end; vector += 2 * Index{team_size()}) {
      const std::array places{place(vector, end), place(vector + team_size(), end)};
      std::array<Float4<T>, 2> xs;
      std::array<Float4<T>, 2> dys{};
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        xs[i] = load_float4(x, places[i].offset, places[i].count);
        if (dy) dys[i] = load_float4(dy, places[i].offset, places[i].count);
      }
      visit(places[0], xs[0], dys[0]);
      if (places[1].count > 0) visit(places[1], xs[1], dys[1]);
    }
  }

 private:
  GRADINE_DEVICE StrandFloat4 place(Index vector, Index end) const {
    if (vector >= end) return {};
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

/// A member of the team of one group of one set.
class GroupMember : public Member {
 public:
  GRADINE_DEVICE GroupMember(const Thread& thread, const Teams& teams, const ChannelSweep& sweep)
      : Member(thread, teams), sweep_(sweep), set_(team()), group_(sweep.groups.peel(set_)) {}

  GRADINE_DEVICE bool exists() const { return set_ < sweep_.sets; }
  GRADINE_DEVICE Index set() const { return set_; }
  GRADINE_DEVICE Index group() const { return group_; }

  /// The sum of the group's partials, each times its channel's `scale`.
  template <class T>
  GRADINE_DEVICE norm::Slopes total(const norm::Slopes* partials, const Reals<T>& scale,
                                    TeamScratch<norm::Slopes>& scratch) const {
    const Index count = exists() ? sweep_.group_channels * sweep_.parts.value() : 0;
    norm::Slopes sums;
    for (Index i = rank(); i < count; i += team_size()) {
      const norm::Slopes part = partials[team() * count + i];
      const T factor = load_or(scale, first_channel() + sweep_.parts.quotient(i), 1);
      sums += {part.sum * factor, part.product * factor};
    }
    return reduce(sums, scratch, JoinSlopes());
  }

  /// Sets this member's share of the group's `affines` to `affine(channel)`.
  template <class T, class Make>
  GRADINE_DEVICE void set_affines(norm::Affine<T>* affines, const Make& affine) const {
    for (Index c = rank(); c < sweep_.group_channels; c += team_size()) {
      affines[team() * sweep_.group_channels + c] = affine(first_channel() + c);
    }
  }

 private:
  GRADINE_DEVICE Index first_channel() const { return group_ * sweep_.group_channels; }

  const ChannelSweep& sweep_;
  Index set_;
  Index group_;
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

}  // namespace

template <class T>
GRADINE_DEVICE void SumChannels<T>::operator()(const Thread& thread, Shared& scratch) const {
  const Strand strand(thread, sweep);
  const Float4<T> centers = strand.by_channel([&](Index channel) -> T {
    const Index group = sweep.channel_groups.quotient(channel);
    if (!mean) return group_center(sweep, x, strand.set(), group);
    return image_inverse ? 0 : load(mean, strand.set() * sweep.groups.value() + group);
  });
  Float4<T> sums{};
  Float4<T> products{};
  strand.for_each_float4(
      x, dy, [&](const StrandFloat4& place, const Float4<T>& xs, const Float4<T>& dys) {
        const T image_mean = image_inverse ? load(mean, place.image) : 0;
        const T inverse = load_or(image_inverse, place.image, 1);
        for (int c = 0; c < kFloat4Size; ++c) {
          const T deviation = c < place.count ? (xs[c] - (centers[c] + image_mean)) * inverse : 0;
          const T g = dy ? dys[c] : deviation;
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

template <class T>
GRADINE_DEVICE void NormalizeGroups<T>::operator()(const Thread& thread, Shared& scratch) const {
  const GroupMember member(thread, teams, sweep);
  const norm::Slopes sums = measured ? member.total(partials, Reals<T>(), scratch) : norm::Slopes();
  if (!member.exists()) return;
  const Index number = member.team();
  const auto count = static_cast<double>(sweep.group_values());
  const norm::Moments moments{count,
                              measured ? group_center(sweep, x, member.set(), member.group()) : 0,
                              sums.sum, sums.product};
  const double mean = measured ? moments.mean() : load(running[0], number);
  const double variance = measured ? moments.variance() : load(running[1], number);
  const double inverse = norm::inverse_deviation_of(variance, parameters.epsilon);
  member.set_affines(affines, [&](Index channel) {
    return norm::normalizer<T>(mean, load_or(parameters.scale, channel, 1) * inverse,
                               load_or(parameters.bias, channel, 0));
  });

  if (member.rank() != 0) return;
  store_if_wanted(parameters.mean, number, mean);
  store_if_wanted(parameters.inverse, number, inverse);
  const auto advance = [&](int which, double batch) {
    if (!next[which]) return;
    const double before = load(running[which], number);
    store_if_wanted(next[which], number,
                    measured ? (1 - momentum) * before + momentum * batch : before);
  };
  advance(0, mean);
  advance(1, variance * count / (count - 1));
}

template <class T>
GRADINE_DEVICE void DifferentiateGroups<T>::operator()(const Thread& thread,
                                                       Shared& scratch) const {
  const GroupMember member(thread, teams, sweep);
  const norm::Slopes sums =
      measured ? member.total(partials, saved.scale, scratch) : norm::Slopes();
  if (!member.exists()) return;
  const norm::Affine<T> common =
      norm::differentiator(sums, static_cast<double>(sweep.group_values()),
                           load(saved.mean, member.team()), load(saved.inverse, member.team()));
  member.set_affines(affines, [&](Index channel) {
    const T gain = common.gain * load_or(saved.scale, channel, 1);
    return measured ? norm::Affine<T>{common.center, common.slope, common.offset, gain}
                    : norm::Affine<T>{0, gain, 0, 0};
  });
}

template <class T>
GRADINE_DEVICE void ApplyAffines<T>::operator()(const Thread& thread) const {
  const Strand strand(thread, sweep);
  const Float4<norm::Affine<T>> own = strand.by_channel(
      [&](Index channel) { return affines[strand.set() * sweep.channels + channel]; });
  strand.for_each_float4(
      x, dy, [&](const StrandFloat4& place, const Float4<T>& xs, const Float4<T>& dys) {
        store_float4(result, place.offset, place.count, float4_of([&](int c) {
                       return std::fma(dys[c], own[c].gain, mapped(own[c], xs[c]));
                     }));
      });
}

template <class T>
GRADINE_DEVICE void SumParameterGradients<T>::operator()(const Thread& thread,
                                                         Shared& scratch) const {
  const Member member(thread, teams);
  const Index channel = member.team();
  const Index group = sweep.channel_groups.quotient(channel);
  const Index count = channel < sweep.channels ? sweep.sets * sweep.parts.value() : 0;
  norm::Slopes sums;
  for (Index i = member.rank(); i < count; i += member.team_size()) {
    Index set = i;
    const Index part = sweep.parts.peel(set);
    const norm::Slopes own =
        partials[(set * sweep.channels + channel) * sweep.parts.value() + part];
    sums += {own.sum, own.product * load_or(inverse, set * sweep.groups.value() + group, 1)};
  }
  sums = member.reduce(sums, scratch, JoinSlopes());
  if (member.rank() != 0 || channel >= sweep.channels) return;
  store_if_wanted(dscale, channel, sums.product);
  store_if_wanted(dbias, channel, sums.sum);
}

KernelTable norm_kernels() {
  return real_kernels<SumChannels, NormalizeGroups, DifferentiateGroups, ApplyAffines,
                      SumParameterGradients>() +
         row_norm_kernels();
}

}  // namespace gradine::gpu
