#pragma once

#include <gradine/shape.h>

namespace gradine {

/// The padding of a convolution or a pooling: `1`, `{2, 1}` (height first), `Padding::same()`,
/// or `Padding::sides({top, left}, {bottom, right})`. One number serves every axis.
struct Padding {
  Padding(std::int64_t all = 0) : begin(all), end(all) {}
  Padding(std::initializer_list<std::int64_t> axes) : begin(axes), end(axes) {}

  /// An end may be negative, down to 1 - stride, and then leaves the last inputs unread.
  static Padding sides(const Ints& begin, const Ints& end) {
    Padding padding;
    padding.begin = begin;
    padding.end = end;
    return padding;
  }
  /// As much as makes the output ceil(input / stride) long. An odd element goes to the end.
  static Padding same() {
    Padding padding;
    padding.is_same = true;
    return padding;
  }
  /// None.
  static Padding valid() { return 0; }

  Ints begin;
  Ints end;
  bool is_same = false;
};

}  // namespace gradine
