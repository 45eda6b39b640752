// Batch norm is group norm with one set of statistics for all images and one channel a group. Both
// take two passes each way: one for sums, and one that maps the elements.
#pragma once

#include <gradine/ops/norm.h>

#include "ops/norm/cpu/sweep.h"

namespace gradine::norm {

/// The time of a channel's or a partial sum's scalar arithmetic, in elements of a pass.
inline constexpr Index kScalarCost = 16;

/// Consecutive channels of one set that share their statistics.
struct Group {
  Index number;  ///< Among the statistics.
  Index set;
  Index begin;
  Index end;
  Index row;  ///< Where the set begins in an array of [sets, channels].
};

using Pass = std::function<void(const Run&, const Scope&)>;

/// How one problem's data is swept and grouped.
template <class T>
struct Grouping {
  /// `dtype` is that of the caller's data.
  static Grouping of_batch(const Planner& plan, DType dtype, bool channels_last = false) {
    const Spec x = plan.input(0);
    const bool planar = !channels_last && channels_first(x);
    return {x, x.shape()[1], planar, {extents_for(x, 1, x.shape()[0], planar), plan.isa(), dtype}};
  }
  static Grouping of_images(const Planner& plan, DType dtype) {
    const Spec x = plan.input(0);
    const bool planar = channels_first(x);
    return {x,
            plan.options<GroupNormOptions>().groups,
            planar,
            {extents_for(x, x.shape()[0], 1, planar), plan.isa(), dtype}};
  }

  /// A tensor of x's shape, in the type and layout of the passes.
  Buffer input(Planner& plan, std::size_t position) const {
    return plan.input(position, sweep.storage(), layout);
  }
  Buffer output(Planner& plan, std::size_t position) const {
    return plan.output(position, sweep.storage(), layout);
  }

  Index channels() const { return sweep.tiles.extents().channels; }
  Index group_size() const { return channels() / std::max<Index>(groups, 1); }
  Index coefficient_count() const { return sweep.tiles.extents().sets * channels(); }
  Index statistic_count() const { return sweep.tiles.extents().sets * groups; }

  template <class Visit>
  void for_groups(const Scope& scope, const Visit& visit) const {
    const Index size = group_size();
    const auto visit_range = [&](Index begin, Index end) {
      Index set = begin / groups;
      Index first = begin % groups * size;
      for (Index number = begin; number < end; ++number) {
        visit(Group{number, set, first, first + size, set * channels()});
        first += size;
        if (first < channels()) continue;
        first = 0;
        ++set;
      }
    };
    if (const auto& slab = scope.slab) {
      const Index first = slab->set * groups;
      return visit_range(first + slab->begin / size, first + slab->end / size);
    }
    const Index cost = size * (sweep.tiles.parts() + 1) * kScalarCost;
    parallel_ranges(scope.context, statistic_count(), cost, visit_range);
  }

  /// Adds the step that runs the passes in turn. Where the data falls into enough slabs of whole
  /// groups, each slab goes through all passes at once, and so is read from memory only by the
  /// first. The tiles and their sums are the same either way.
  void add_passes(Planner& plan, const std::vector<Pass>& passes) const {
    const Tiles<T>& tiles = sweep.tiles;
    const Index width = std::lcm(tiles.channels_a_tile(), std::max<Index>(group_size(), 1));
    const Index across = ceil_div(channels(), width);
    const Index slabs = tiles.extents().sets * across;
    constexpr Index kSlabsAThread = 4;
    constexpr Index kMostBytes = 4 << 20;
    if (passes.size() == 1 || slabs < kSlabsAThread * plan.threads() ||
        tiles.bytes() / slabs > kMostBytes) {
      for (const Pass& pass : passes)
        plan.step([=](const Run& run) { pass(run, {run.context()}); });
      return;
    }
    const Index cost = tiles.elements() / slabs;
    plan.step([=, channels = channels()](const Run& run) {
      parallel_ranges(run.context(), slabs, cost, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
          const Index first = i % across * width;
          const Slab slab{i / across, first, std::min(first + width, channels)};
          for (const Pass& pass : passes) pass(run, {run.context(), slab});
        }
      });
    });
  }

  Layout layout;
  Sweep<T> sweep;
  Index groups;

 private:
  Grouping(const Spec& x, Index groups_of_set, bool planar, const Sweep<T>& passes)
      : layout(planar ? Layout() : Layout::channels_last(x.rank())),
        sweep(passes),
        groups(groups_of_set) {}

  static Extents extents_for(const Spec& x, Index sets, Index images, bool planar) {
    const Index positions = part_of(x.shape(), 2).product();
    if (planar) return {sets, images, x.shape()[1], positions};
    return {sets, images * positions, x.shape()[1], 1};
  }
};

}  // namespace gradine::norm
