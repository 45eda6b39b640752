// The norms on a GPU.
//
// Batch norm is group norm with one set of statistics for all images and one channel a group. Each
// way, both sum in parts, turn the parts into an `Affine` for each channel, and apply that. Layer
// norm has a team for each row, whose second pass reads from the cache.
//
// Sums are `Slopes`. Forward, their g is x less a value from the data, which gives the moments.
// Threads sum in the type of the arithmetic, and are joined in f64.
#pragma once

#include "gpu/kernels/teams.h"
#include "ops/norm/moments.h"

namespace gradine::gpu {

/// Dense data as [sets, images, channels, positions]. With channels last, each position counts as
/// an image. A team takes a part of a strand, which is one channel of a set with quads along its
/// positions, or if there is one position, a quad of channels.
struct ChannelSweep {
  constexpr bool planar() const { return positions != 1; }
  constexpr Index blocks() const { return teams.blocks(sets * parts.value() * strands.value()); }
  constexpr Index statistics() const { return sets * groups.value(); }
  /// The values that share their statistics.
  constexpr Index group_values() const { return images * group_channels * positions; }

  Index sets;
  Index images;
  Index channels;
  Index positions;
  Divisor groups;
  Index image_values = channels * positions;
  Index group_channels = channels / groups.value();
  Divisor channel_groups = group_channels;
  Divisor strands = planar() ? channels : ceil_div(channels, kQuad);
  Divisor image_quads = ceil_div(positions, kQuad);
  /// Of a strand.
  Index quads = images * ceil_div(positions, kQuad);
  Teams teams = planar() ? Teams::along(quads) : Teams::across(strands.value(), quads);
  Divisor parts{};
  Index part_quads = 0;
};

/// Sets `partials`, which is [sets, channels, parts].
template <class T>
struct SumChannels {
  using Shared = TeamRoom<norm::Slopes>;

  ChannelSweep sweep;
  Reals<T> x;
  /// These two are left out in the forward pass.
  Reals<T> dy;
  Reals<T> mean;
  /// Given only if each image of the one set has its own statistics, which then standardise x.
  Reals<T> image_inverse;
  norm::Slopes* partials;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& room) const;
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

/// A team for each group: its statistics, from `partials` if `measured`, and its `affines`.
template <class T>
struct NormalizeGroups {
  using Shared = TeamRoom<norm::Slopes>;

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

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& room) const;
};

/// A team for each group: the `affines` that give dx. Unless `measured`, they take dy for x.
template <class T>
struct DifferentiateGroups {
  using Shared = TeamRoom<norm::Slopes>;

  ChannelSweep sweep;
  Teams teams;
  bool measured;
  const norm::Slopes* partials;
  NormSaved<T> saved;
  norm::Affine<T>* affines;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& room) const;
};

/// `affines` is [sets, channels]. `dy` may be left out.
template <class T>
struct ApplyAffines {
  ChannelSweep sweep;
  const norm::Affine<T>* affines;
  Reals<T> x;
  Reals<T> dy;
  Reals<T> result;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// A team for each channel. `inverse` is left out if the partials were standardised.
template <class T>
struct SumParameterGradients {
  using Shared = TeamRoom<norm::Slopes>;

  ChannelSweep sweep;
  Teams teams;
  const norm::Slopes* partials;
  Reals<T> inverse;
  Reals<T> dscale;
  Reals<T> dbias;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& room) const;
};

template <class T>
struct NormalizeRows {
  using Shared = TeamRoom<norm::Slopes>;

  Lines rows;
  Reals<T> x;
  NormParameters<T> parameters;
  Reals<T> y;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& room) const;
};

template <class T>
struct DifferentiateRows {
  using Shared = TeamRoom<norm::Slopes>;

  Lines rows;
  NormSaved<T> saved;
  Reals<T> dx;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& room) const;
};

}  // namespace gradine::gpu
