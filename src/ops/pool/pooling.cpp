#include "ops/pool/pooling.h"

#include <numeric>

namespace gradine::pool {
namespace {

Window adaptive_window(const Shape& spatial, const Ints& output_size) {
  const Dims sizes = per_axis("output_size", output_size, spatial.size(), 0);
  Window window;
  for (int i = 0; i < spatial.size(); ++i) {
    const Index in = spatial[i];
    const Index out = std::max<Index>(sizes[i], 1);
    checked_mul(in, out);
    // Windows start at multiples of gcd / out, so the latest start is 1 - gcd / out past an input.
    const Index longest = ceil_div(in + out - std::gcd(in, out), out);
    window[kSpatialAxes - spatial.size() + i] = {.in = in, .out = sizes[i], .kernel = longest};
  }
  return window;
}

Window checked_window(const Shape& spatial, WindowOptions options, const Ints& output_size) {
  if (output_size.empty()) {
    require(!options.kernel.empty(), "kernel is missing: give it, or output_size");
    if (options.stride.empty()) options.stride = options.kernel;
    const Window window = make_window(spatial, options);
    // At the default stride, no kernel is so large that the output's extent would be negative.
    require(std::ranges::all_of(
                window, [](const WindowAxis& axis) { return axis.out > 0 || axis.in == 0; }),
            "kernel {} does not fit the input's extents {} with padding {}", options.kernel,
            spatial, Spelling<Padding>::print(options.padding));
    return window;
  }
  const bool slides = !options.kernel.empty() || !options.stride.empty() ||
                      options.dilation != Ints(1) || options.round_up ||
                      Spelling<Padding>::print(options.padding) != "0";
  require(!slides,
          "output_size is {}, so expected no kernel, stride, padding, dilation or round_up",
          output_size);
  return adaptive_window(spatial, output_size);
}

}  // namespace

Index Axis::most_outputs() const {
  if (adaptive) return std::min(out, out / std::max<Index>(in, 1) + 2);
  return std::min(out, ceil_div(reach(), stride * output_step()));
}

std::optional<double> Axis::common_divisor() const {
  if (counts == Counts::nothing || out == 0) return 1;
  // Only the ends of a sliding axis are clipped.
  const auto whole = static_cast<double>(kernel);
  const bool common = adaptive
                          ? in > 0 && in % out == 0
                          : inputs_of(0).divisor == whole && inputs_of(out - 1).divisor == whole;
  return common ? std::optional(whole) : std::nullopt;
}

bool Axis::has_empty_window() const {
  // A window in the middle can miss the input only by stepping over it.
  const Index step = dilation > readable(*this) ? 1 : std::max<Index>(out - 1, 1);
  for (Index output = 0; output < out; output += step) {
    if (inputs_of(output).count == 0) return true;
  }
  return false;
}

Pooling::Pooling(const Signature& call, const Shape& x) {
  const Shape spatial = part_of(x, 2);
  const auto set_axes = [&](const auto& options, const Ints& dilation, Axis::Counts counts) {
    const Window window = checked_window(
        spatial, {options.kernel, options.stride, dilation, options.padding, options.round_up},
        options.output_size);
    for (int i = 0; i < kSpatialAxes; ++i)
      axes[i] = {window[i], !options.output_size.empty(), counts};
    y_shape = joined(part_of(x, 0, 2), extents(window, &WindowAxis::out, spatial.size()));
  };
  if (const auto* const max = std::any_cast<MaxPoolOptions>(&call.any_options)) {
    set_axes(*max, max->dilation, Axis::Counts::nothing);
    return;
  }
  const auto& average = call.options<AvgPoolOptions>();
  require(average.divisor != 0, "divisor is 0, expected any other number");
  divisor = static_cast<double>(average.divisor.value_or(1));
  const bool padded = average.count_padding && average.output_size.empty();
  const Axis::Counts counted = padded ? Axis::Counts::padded : Axis::Counts::inside;
  set_axes(average, 1, average.divisor ? Axis::Counts::nothing : counted);
}

std::optional<double> Pooling::common_divisor() const {
  double all = divisor;
  for (const Axis& axis : axes) {
    const std::optional<double> factor = axis.common_divisor();
    if (!factor) return {};
    all *= *factor;
  }
  return all;
}

std::optional<double> Pooling::global_divisor() const {
  const auto is_whole = [](const Axis& axis) {
    return axis.out == 1 && axis.inputs_of(0).count == axis.in;
  };
  return std::ranges::all_of(axes, is_whole) ? common_divisor() : std::nullopt;
}

}  // namespace gradine::pool
