// Which inputs each output pools, and which outputs pool each input, for every back end.
#pragma once

#include <numeric>
#include <optional>

#include "core/window_axis.h"
#include "cpu/engines/strip.h"

namespace gradine::pool {

/// One spatial axis. Of an adaptive one, only `in`, `out` and `kernel`, the longest window, are
/// set.
struct Axis : WindowAxis {
  /// The step is `dilation`.
  constexpr Span inputs_of(Index output) const;
  /// The step is `output_step()`.
  constexpr Span outputs_of(Index input) const;
  constexpr Index output_step() const;
  /// Bounds on the counts of these spans.
  Index most_inputs() const { return std::min(kernel, in); }
  Index most_outputs() const;

  /// The divisor's factor, if it is the same for every output.
  std::optional<double> common_divisor() const;
  bool has_empty_window() const;

  enum class Counts : std::uint8_t { padded, inside, nothing };

  bool adaptive = false;
  Counts counts = Counts::nothing;
};

/// The cells of `other` equal ones that overlap cell `index` of `own`, on one line.
constexpr Span overlapping(Index index, Index own, Index other) {
  const Index first = index * other / own;
  return {first, ceil_div((index + 1) * other, own) - first};
}

/// A negative end padding leaves the last inputs unread.
constexpr Index readable(const Axis& axis) { return axis.in + std::min<Index>(axis.pad_end, 0); }

constexpr Span sliding(const Axis& axis, Index output) {
  const Index start = axis.input_at(output, 0);
  if (start >= 0 && start + axis.reach() <= readable(axis)) return {start, axis.kernel};
  const Index first_tap = std::max<Index>(ceil_div(-start, axis.dilation), 0);
  const Index end_tap = std::min(ceil_div(readable(axis) - start, axis.dilation), axis.kernel);
  return {axis.input_at(output, first_tap), std::max<Index>(end_tap - first_tap, 0)};
}

constexpr Span Axis::inputs_of(Index output) const {
  Span span = adaptive ? overlapping(output, out, in) : sliding(*this, output);
  if (counts == Counts::nothing) return span;
  const Index counted =
      counts == Counts::inside ? span.count : std::min(kernel, in + pad_end - input_at(output, 0));
  span.divisor = static_cast<double>(std::max<Index>(counted, 1));
  return span;
}

constexpr Span Axis::outputs_of(Index input) const {
  if (adaptive) return overlapping(input, in, out);
  if (input >= readable(*this)) return {};
  const Index padded = input + pad_begin;
  const Index last = std::min(padded / stride, out - 1);
  Index first = std::max<Index>(ceil_div(padded - reach() + 1, stride), 0);
  if (dilation == 1) return {first, std::max<Index>(last - first + 1, 0)};
  while (first <= last && (padded - first * stride) % dilation != 0) ++first;
  return {first, first <= last ? (last - first) / output_step() + 1 : 0};
}

constexpr Index Axis::output_step() const { return dilation / std::gcd(stride, dilation); }

}  // namespace gradine::pool
