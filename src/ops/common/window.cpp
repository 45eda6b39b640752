#include "ops/common/window.h"

#include <limits>

#include "runtime/limits.h"

namespace gradine {
namespace {

/// Keeps every sum and product of a window's numbers far inside 64 bits.
constexpr Index kMaxOption = std::numeric_limits<std::int32_t>::max();

void pad_to_same(WindowAxis& axis) {
  const Index needed = (ceil_div(axis.in, axis.stride) - 1) * axis.stride + axis.reach() - axis.in;
  axis.pad_begin = std::max<Index>(needed, 0) / 2;
  axis.pad_end = std::max<Index>(needed, 0) - axis.pad_begin;
}

Index output_extent(const WindowAxis& axis, bool round_up) {
  const Index slack = axis.in + axis.pad_begin + axis.pad_end - axis.reach();
  const Index down = floor_div(slack, axis.stride) + 1;
  if (!round_up) return down;
  const Index up = ceil_div(slack, axis.stride) + 1;
  return axis.input_at(up - 1, 0) < axis.in ? up : down;
}

}  // namespace

Dims per_axis(std::string_view name, const Ints& option, int axes, Index lowest) {
  require(option.size() == 1 || option.size() == axes,
          "{} is {}, expected one value, or one for each of {} spatial axes", name, option, axes);
  for (const Index value : option) {
    require(value >= lowest, "{} is {}, expected {} or more", name, option, lowest);
    require(value <= kMaxOption, "{} is {}, expected {} or less", name, option, kMaxOption);
  }
  return option.size() == axes ? Dims(option) : Dims::filled(axes, option[0]);
}

Window make_window(const Shape& spatial, const WindowOptions& options) {
  const int axes = spatial.size();
  const Dims kernel = per_axis("kernel", options.kernel, axes, 1);
  const Dims stride = per_axis("stride", options.stride, axes, 1);
  const Dims dilation = per_axis("dilation", options.dilation, axes, 1);
  const Dims begin = per_axis("padding", options.padding.begin, axes, 0);
  const Dims end = per_axis("end padding", options.padding.end, axes, -kMaxOption);

  require_sides(spatial, kLongestWindowSide);

  Window window;
  for (int i = 0; i < axes; ++i) {
    WindowAxis& axis = window[kSpatialAxes - axes + i];
    axis = {spatial[i], 0, kernel[i], stride[i], dilation[i], begin[i], end[i]};
    if (options.padding.is_same) pad_to_same(axis);
    require(axis.pad_end > -axis.stride,
            "end padding is {}, expected more than minus the stride, {}", end, stride);
    axis.out = output_extent(axis, options.round_up);
    require(axis.out >= 0,
            "kernel {} at dilation {} does not fit the input's extents {} with padding {}", kernel,
            dilation, spatial, Spelling<Padding>::print(options.padding));
  }
  require_sides(extents(window, &WindowAxis::out, axes), kLongestWindowSide);
  return window;
}

Dims extents(const Window& window, Index WindowAxis::* member, int axes) {
  Dims result;
  for (const WindowAxis& axis : std::span(window).last(axes)) result.push_back(axis.*member);
  return result;
}

Shape with_three_spatial_axes(const Shape& shape, int axes) {
  const int first = shape.size() - axes;
  return joined(joined(part_of(shape, 0, first), Dims::filled(kSpatialAxes - axes, 1)),
                part_of(shape, first));
}

std::string Spelling<Padding>::print(const Padding& padding) {
  if (padding.is_same) return "same";
  const std::string begin = Spelling<Ints>::print(padding.begin);
  return padding.begin == padding.end ? begin : begin + "/" + Spelling<Ints>::print(padding.end);
}

Padding Spelling<Padding>::parse(std::string_view word) {
  if (word == "same") return Padding::same();
  if (word == "valid") return Padding::valid();
  const std::vector<std::string_view> sides = split(word, '/');
  require(sides.size() <= 2, "'{}' is no padding; expected 1, 2,1, 0,0/1,1, same or valid", word);
  return Padding::sides(Spelling<Ints>::parse(sides.front()), Spelling<Ints>::parse(sides.back()));
}

}  // namespace gradine
