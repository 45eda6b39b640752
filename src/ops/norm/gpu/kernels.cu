// Batch and group norm.
#include "ops/norm/gpu/strands-inl.h"

namespace gradine::gpu {
namespace {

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

}  // namespace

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
  const bool for_parameters = dscale || dbias;
  norm::Slopes sums;
  if (measured || for_parameters) {
    sums = member.total(partials, for_parameters ? Reals<T>() : saved.scale, scratch);
  }
  if (!member.exists()) return;
  if (for_parameters) {
    const Index channel = member.team();
    if (member.rank() == 0) {
      store_if_wanted(dscale, channel, sums.product * load(saved.inverse, channel));
      store_if_wanted(dbias, channel, sums.sum);
    }
    const T scale = load_or(saved.scale, channel, 1);
    sums = {sums.sum * scale, sums.product * scale};
  }
  const norm::Affine<T> common =
      norm::differentiator(sums, static_cast<double>(sweep.group_values()),
                           load(saved.mean, member.team()), load(saved.inverse, member.team()));
  member.set_affines(affines, [&](Index channel) {
    const T gain = common.gain * load_or(saved.scale, channel, 1);
    return measured ? norm::Affine<T>{common.center, common.slope, common.offset, gain}
                    : norm::Affine<T>{0, 0, 0, gain};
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
  return real_kernels<NormalizeGroups, DifferentiateGroups, SumParameterGradients>() +
         strand_kernels<float>() + strand_kernels<double>() + row_norm_kernels();
}

}  // namespace gradine::gpu
