#include <gradine/ops/layout.h>
#include <gradine/ops/slicing.h>

#include <limits>
#include <map>

#include "graph/rule.h"
#include "ops/slicing/cuts.h"

namespace gradine {

using graph::apply;

Var slice(const Var& x, const SliceOptions& options) { return apply("slice", {x}, options); }

Var concat(const std::vector<Var>& xs, std::int64_t axis) {
  return graph::apply("concat", xs, ConcatOptions{axis});
}

std::vector<Var> split(const Var& x, const SplitOptions& options) {
  const std::vector<SliceOptions> slices = slicing::slices_of(x.shape(), options);
  const auto extent_of = [axis = options.axis](const Spec& spec) {
    return spec.shape()[resolve_axis(axis, spec.rank())];
  };
  const auto require_same_extent = [extent_of, extent = extent_of(x.spec())](const Spec& resized) {
    require(extent_of(resized) == extent,
            "split: the axis was resized from {} to {}, so the parts no longer fit; split it again",
            extent, extent_of(resized));
  };
  std::vector<Var> parts;
  parts.reserve(slices.size());
  for (const SliceOptions& part : slices) {
    graph::node_of(parts.emplace_back(slice(x, part))).check_resize = require_same_extent;
  }
  return parts;
}

Var pad(const Var& x, const PadOptions& options) { return apply("pad", {x}, options); }

Var gather(const Var& x, const Var& indices, std::int64_t axis) {
  return apply("gather", {x, indices}, GatherOptions{axis});
}

// The gradients take all parts of one tensor together: a part at a time, they would cost the square
// of the number of parts. They stay valid when the tensor is resized.
namespace graph {
namespace {

template <class Options>
const Options& options_of(const Var& y) {
  return std::any_cast<const Options&>(node_of(y).options);
}

/// Gives the inputs `first` to `last - 1` of a concat their gradients, from that of their own
/// concat. A part's offset follows from the parts before it, which are its operands. To keep those
/// few, a wide concat is cut into groups, and each group again.
void cut_gradient(Backward& b, const Var& dy, std::size_t first, std::size_t last) {
  constexpr std::size_t kMostGroups = 16;
  const auto& options = b.options<ConcatOptions>();
  const std::size_t width = (last - first + kMostGroups - 1) / kMostGroups;
  std::vector<Var> operands{dy};
  for (std::size_t begin = first; begin < last; begin += width) {
    const std::size_t end = std::min(begin + width, last);
    if (end - begin == 1) {
      b.emit({begin}, "concat_backward", operands, options);
      operands.push_back(b.needs(begin) ? b.gradients()[begin] : b.input(begin));
      continue;
    }
    std::vector<Var> group;
    for (std::size_t i = begin; i < end; ++i) group.push_back(b.input(i));
    // Only the spec of this concat is needed, so it is never computed.
    const Request shaped = like(concat(group, options.axis));
    operands.push_back(apply("concat_backward", operands, options, {shaped}));
    cut_gradient(b, operands.back(), begin, end);
  }
}

/// The bounds of a slice along one axis. Both count from the start, or both from the end, so
/// ranges of one kind keep their order at any extent.
using Range = std::pair<Index, Index>;
constexpr Index kToTheEnd = std::numeric_limits<Index>::max();

std::optional<Range> range_of(const SliceOptions& slice) {
  if (std::max({slice.axes.size(), slice.begin.size(), slice.end.size(), slice.step.size()}) > 1 ||
      slice.step[0] != 1) {
    return {};
  }
  const Index begin = slice.begin.empty() ? 0 : slice.begin[0];
  const Index end = slice.end.empty() ? kToTheEnd : slice.end[0];
  if (begin > end || (begin < 0 && end >= 0 && end != kToTheEnd)) return {};
  return Range(begin, end);
}

/// Ranges in order, each with the gradient of its slice.
using Ranges = std::vector<std::pair<Range, Var>>;

/// Deals ranges into the fewest lists in which none overlap.
std::vector<Ranges> disjoint_lists(const std::map<Range, Var>& ranges) {
  std::vector<Ranges> lists;
  std::multimap<Index, std::size_t> lists_by_end;
  for (const auto& [range, dy] : ranges) {
    const bool fits = !lists_by_end.empty() && lists_by_end.begin()->first <= range.first;
    const std::size_t list =
        fits ? lists_by_end.extract(lists_by_end.begin()).mapped() : lists.size();
    (fits ? lists[list] : lists.emplace_back()).emplace_back(range, dy);
    lists_by_end.emplace(range.second, list);
  }
  return lists;
}

/// The gradient of `x` from slices that do not overlap: theirs, with zeros in the gaps.
Var joined_gradient(const Var& x, Index axis, const Ranges& ranges) {
  const auto between = [&](Index begin, Index end) {
    return SliceOptions{.axes = axis, .begin = begin, .end = end};
  };
  if (ranges.size() == 1) {
    const auto& [range, dy] = ranges.front();
    return apply("slice_backward", {dy}, between(range.first, range.second), {like(x)});
  }
  std::vector<Var> pieces;
  Index covered = 0;
  const auto fill_up_to = [&](Index position) {
    if (position != covered) pieces.push_back(filled_like(slice(x, between(covered, position)), 0));
  };
  for (const auto& [range, dy] : ranges) {
    fill_up_to(range.first);
    pieces.push_back(dy);
    covered = range.second;
  }
  fill_up_to(kToTheEnd);
  return apply("concat", std::move(pieces), ConcatOptions{axis}, {like(x)});
}

void concat_gradients(Backward& b) { cut_gradient(b, b.dy(), 0, b.input_count()); }

std::vector<Var> slice_gradients(const Var& x, std::span<const Reader> slices) {
  std::vector<Var> terms;
  // By axis, and by whether the ranges count from the end.
  std::map<std::pair<Index, bool>, std::map<Range, Var>> kinds;
  for (const auto& [y, dy] : slices) {
    const auto& options = options_of<SliceOptions>(y);
    if (const std::optional<Range> range = range_of(options)) {
      Var& sum = kinds[{options.axes.empty() ? 0 : options.axes[0], range->first < 0}][*range];
      sum = sum ? apply("add", {sum, dy}, {}, {like(y)}) : dy;
    } else {
      terms.push_back(apply("slice_backward", {dy}, options, {like(x)}));
    }
  }
  for (const auto& [kind, ranges] : kinds) {
    for (const Ranges& list : disjoint_lists(ranges)) {
      terms.push_back(joined_gradient(x, kind.first, list));
    }
  }
  return terms;
}

/// The gathers along one axis count as one, with all of their indices in a row.
std::vector<Var> gather_gradients(const Var& x, std::span<const Reader> gathers) {
  std::map<Index, std::vector<Reader>> by_axis;
  for (const Reader& reader : gathers) {
    by_axis[options_of<GatherOptions>(reader.y).axis].push_back(reader);
  }
  std::vector<Var> terms;
  for (const auto& [axis, readers] : by_axis) {
    std::vector<Var> operands{readers[0].dy, node_of(readers[0].y).operands[1]};
    if (readers.size() > 1) {
      std::vector<Var> rows;
      std::vector<Var> indices;
      for (const auto& [y, dy] : readers) {
        indices.push_back(reshape(node_of(y).operands[1], {-1}));
        rows.push_back(apply("reshape", {dy}, {}, {like(gather(x, indices.back(), axis))}));
      }
      operands = {concat(rows, axis), concat(indices)};
    }
    terms.push_back(apply("gather_backward", std::move(operands), GatherOptions{axis}, {like(x)}));
  }
  return terms;
}

}  // namespace

std::vector<Rule> slicing_rules() {
  return {
      {.op = "slice", .join = slice_gradients},
      {"concat", concat_gradients},
      {.op = "gather", .join = gather_gradients},
  };
}

}  // namespace graph
}  // namespace gradine
