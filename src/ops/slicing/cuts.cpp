#include "ops/slicing/cuts.h"

#include "core/text.h"

namespace gradine::slicing {
namespace {

/// The value of a list for the `i`th of `count` axes.
Index entry(std::string_view name, const Ints& list, int i, int count) {
  require(list.size() == 1 || list.size() == count,
          "{} is {}, expected one value, or one for each of {} axes", name, list, count);
  return list[list.size() == 1 ? 0 : i];
}

/// The axes that an option names, or if it names none, `count` from the front or from the back.
Dims chosen_axes(const Shape& x, const Ints& axes, int count, bool from_back) {
  if (!axes.empty()) return resolve_axes(axes, x.size());
  require(count <= x.size(), "the options are for {} axes, but the shape is {}", count, x);
  const int first = from_back ? x.size() - count : 0;
  return part_of(identity_order(x.size()), first, first + count);
}

std::vector<Index> sizes_of(Index extent, const SplitOptions& options) {
  require(options.sizes.empty() ? options.parts > 0 : options.parts == 0,
          "got {} sizes and {} parts, expected either sizes or 1 or more parts",
          options.sizes.size(), options.parts);
  constexpr Index kMostParts = 1 << 20;
  require<Unsupported>(options.parts <= kMostParts, "split: parts is {}, and the limit is {}",
                       options.parts, kMostParts);
  std::vector<Index> sizes = options.sizes;
  for (Index part = 0, left = extent; part < options.parts; ++part, left -= sizes.back()) {
    sizes.push_back(std::min(left, ceil_div(extent, options.parts)));
  }
  return sizes;
}

}  // namespace

Cut cut_of(const Shape& x, const SliceOptions& options) {
  const int longest = std::max({options.begin.size(), options.end.size(), options.step.size()});
  const Dims axes = chosen_axes(x, options.axes, longest, false);
  Cut cut = Cut::whole(x);
  for (int i = 0; i < axes.size(); ++i) {
    const Index extent = x[axes[i]];
    // A longer step takes the same one element, and might overflow a stride.
    const Index far = std::max<Index>(extent, 1);
    const Index step = std::clamp(entry("step", options.step, i, axes.size()), -far, far);
    require(step != 0, "step is {}, expected no 0", options.step);

    const Index lowest = step > 0 ? 0 : -1;
    const auto bound = [&](std::string_view name, const Ints& list, bool high) {
      if (list.empty()) return high ? lowest + extent : lowest;
      const Index given = entry(name, list, i, axes.size());
      return std::clamp(given < 0 ? given + extent : given, lowest, lowest + extent);
    };
    const Index begin = bound("begin", options.begin, step < 0);
    const Index end = bound("end", options.end, step > 0);
    const Index length = std::max<Index>(step > 0 ? end - begin : begin - end, 0);
    cut.shape[axes[i]] = ceil_div(length, std::abs(step));
    cut.first[axes[i]] = begin;
    cut.step[axes[i]] = step;
  }
  return cut;
}

std::vector<SliceOptions> slices_of(const Shape& x, const SplitOptions& options) try {
  const Index extent = x[resolve_axis(options.axis, x.size())];
  std::vector<SliceOptions> slices;
  Index end = 0;
  for (const Index size : sizes_of(extent, options)) {
    require(size >= 0, "sizes holds {}, expected 0 or more", size);
    end = checked_add(end, size);
    slices.push_back({.axes = options.axis, .begin = end - size, .end = end});
  }
  require(end == extent, "the sizes add up to {}, expected {}, axis {} of {}", end, extent,
          options.axis, x);
  return slices;
} catch (const InvalidArgument& error) {
  fail("split: {}", error.what());
}

Margins::Margins(const Shape& x, const PadOptions& options)
    : before(Dims::filled(x.size(), 0)), padded(x) {
  const int longest = std::max(options.before.size(), options.after.size());
  const Dims axes = chosen_axes(x, options.axes, longest, true);
  for (int i = 0; i < axes.size(); ++i) {
    const Index axis = axes[i];
    const Index after = entry("after", options.after, i, axes.size());
    before[axis] = entry("before", options.before, i, axes.size());
    padded[axis] = checked_add(checked_add(x[axis], before[axis]), after);
    const auto [least, most] = std::minmax(before[axis], after);
    require(padded[axis] >= 0 && least >= -x[axis],
            "before is {} and after is {}, which remove more than axis {} of {} holds",
            before[axis], after, axis, x);
    require(options.mode != PadMode::reflect || most <= 0 || most < x[axis],
            "the padding of axis {} is {}, expected less than its extent, {}, to reflect", axis,
            most, x[axis]);
    require(options.mode != PadMode::replicate || most <= 0 || x[axis] > 0,
            "axis {} of {} is empty, expected an element to replicate", axis, x);
  }
}

Index checked_index(Index index, Index extent, Index position, const Shape& indices) {
  if (index < -extent || index >= extent) {
    fail("indices{} is {}, expected {} to {}", unravel(position, indices), index, -extent,
         extent - 1);
  }
  return index < 0 ? index + extent : index;
}

}  // namespace gradine::slicing
