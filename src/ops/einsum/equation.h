#pragma once

#include <array>
#include <string>

#include "runtime/signature.h"

namespace gradine::einstein {

/// A character for each axis. The axes of an ellipsis are the digits, and end with '7', so that
/// those of different operands meet as they do in a broadcast.
using Labels = std::string;

/// An equation that has been checked against the shapes of its operands.
struct Equation {
  /// That of `einsum` or `einsum_backward`. Throws `InvalidArgument` or `Unsupported`.
  explicit Equation(const Signature& call);

  Index extent(char label) const { return extents_[static_cast<unsigned char>(label)]; }
  Shape shape(const Labels& labels) const;

  /// The position of the first operand among the call's inputs, which is 1 after a dy.
  std::size_t first;
  std::vector<Labels> operands;
  Labels result;

 private:
  void add_operand(std::string_view term, const Shape& shape);
  void set_result(std::optional<std::string_view> term);

  /// By label. It is 1 until an operand has another.
  std::array<Index, 128> extents_;
  /// The most axes that an ellipsis stands for.
  int ellipsis_rank_ = 0;
};

inline bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

/// The equation as it is read: a problem string has no room for spaces.
std::string without_spaces(std::string_view equation);

}  // namespace gradine::einstein
