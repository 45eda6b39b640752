// The norms on a GPU.
//
// Batch norm is treated as group norm with one channel a group, and one set of statistics for all
// images. Both passes take three kernels: partial sums, their reduction to an `Affine` map for each
// channel, and applying that map. Layer norm has a team of threads for each row, whose second pass
// reads from the cache.
//
// `Slopes` holds the sums of g and of g·(x − center). In the backward pass g is dy. In the forward
// pass g is x − center, which gives the mean and the variance. Threads sum in the type of the
// arithmetic, and their sums are added in f64.
#pragma once

#include "gpu/kernels/teams.h"
#include "ops/norm/moments.h"

namespace gradine::gpu {

/// Dense data as [sets, images, channels, positions], where a set has its own statistics. With
/// channels last, each position counts as an image. A strand is one channel of a set, read in
/// float4s along its positions; or, with one position, a float4 of channels. Each strand is split
/// into `parts`, and a team sums one part.
struct ChannelSweep {
  constexpr bool planar() const { return positions != 1; }
  constexpr Index blocks() const { return teams.blocks(sets * parts.value() * strands.value()); }
  constexpr Index statistics() const { return sets * groups.value(); }
  /// The number of values in one mean.
  constexpr Index group_values() const { return images * group_channels * positions; }

  Index sets;
  Index images;
  Index channels;
  Index positions;
  Divisor groups;
  Index image_values = channels * positions;
  Index group_channels = channels / groups.value();
  Divisor channel_groups = group_channels;
  Divisor strands = planar() ? channels : ceil_div(channels, kFloat4Size);
  Divisor image_float4s = ceil_div(positions, kFloat4Size);
  /// The float4s in a strand.
  Index float4s = images * ceil_div(positions, kFloat4Size);
  Teams teams = planar() ? Teams::along(float4s) : Teams::across(strands.value(), float4s);
  Divisor parts{};
  Index part_float4s = 0;
};

/// What dy passes through before a backward kernel uses it: here nothing. A gate of another kind
/// has `for_strand(strand)`, which returns a function from float4s of x and dy to one of dy.
struct NoGate {};

/// Sets `partials`, which is [sets, channels, parts].
template <class T, class Gate = NoGate>
struct SumChannels {
  using Shared = TeamScratch<norm::Slopes>;

  ChannelSweep sweep;
  Reals<T> x;
  /// These two are left out in the forward pass.
  Reals<T> dy;
  Reals<T> mean;
  /// Given only if each image of the one set has its own statistics, which then standardise x.
  Reals<T> image_inverse;
  norm::Slopes* partials;
  Gate gate;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& scratch) const;
};

/// What a forward pass takes and gives besides x and y. All may be left out.
template <class T>
struct NormParameters {
  double epsilon;
  Reals<T> scale;
  Reals<T> bias;
  Reals<T> mean;
  Reals<T> inverse;
};

/// What a backward pass takes.
template <class T>
struct NormSaved {
  Reals<T> x;
  Reals<T> dy;
  Reals<T> scale;
  Reals<T> mean;
  Reals<T> inverse;
};

/// A team for each group computes its `affines`, with statistics from `partials` if `measured`, and
/// otherwise from `running`.
template <class T>
struct NormalizeGroups {
  using Shared = TeamScratch<norm::Slopes>;

  ChannelSweep sweep;
  Teams teams;
  Reals<T> x;
  bool measured;
  const norm::Slopes* partials;
  NormParameters<T> parameters;
  /// The mean and the variance.
  std::array<Reals<T>, 2> running;
  std::array<Reals<T>, 2> next;
  double momentum;
  norm::Affine<T>* affines;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& scratch) const;
};

/// A team for each group: the `affines` that give dx. Unless `measured`, they have only a gain.
template <class T>
struct DifferentiateGroups {
  using Shared = TeamScratch<norm::Slopes>;

  ChannelSweep sweep;
  Teams teams;
  bool measured;
  const norm::Slopes* partials;
  NormSaved<T> saved;
  norm::Affine<T>* affines;
  /// Given only if each group is a channel of the one set, whose sums are then these gradients too.
  Reals<T> dscale;
  Reals<T> dbias;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& scratch) const;
};

/// `affines` is [sets, channels]. `dy` may be left out. Unless `maps_x`, the result is dy·gain.
template <class T, class Gate = NoGate>
struct ApplyAffines {
  ChannelSweep sweep;
  const norm::Affine<T>* affines;
  bool maps_x;
  Reals<T> x;
  Reals<T> dy;
  Reals<T> result;
  Gate gate;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// A team for each channel. `inverse` is left out if the partials were standardised.
template <class T>
struct SumParameterGradients {
  using Shared = TeamScratch<norm::Slopes>;

  ChannelSweep sweep;
  Teams teams;
  const norm::Slopes* partials;
  Reals<T> inverse;
  Reals<T> dscale;
  Reals<T> dbias;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& scratch) const;
};

template <class T>
struct NormalizeRows {
  using Shared = TeamScratch<norm::Slopes>;

  Lines rows;
  /// False for RMS norm, which takes the mean to be 0.
  bool centered;
  Reals<T> x;
  NormParameters<T> parameters;
  Reals<T> y;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& scratch) const;
};

template <class T>
struct DifferentiateRows {
  using Shared = TeamScratch<norm::Slopes>;

  Lines rows;
  /// False for RMS norm, which takes the mean to be 0.
  bool centered;
  NormSaved<T> saved;
  Reals<T> dx;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& scratch) const;
};

}  // namespace gradine::gpu
