// Sums of products in Einstein's notation, as NumPy and PyTorch write them: "bij,bjk->bik".
//
// Each operand has a letter for each axis, or "..." in place of any number of them. Axes with one
// letter have one extent, or between operands an extent of 1, which broadcasts. A letter that comes
// twice in an operand takes its diagonal. What the result lacks is summed over. Without "->", the
// result has the axes of "...", and then the letters that come only once, capitals first and in
// alphabetical order. Spaces mean nothing.
#pragma once

#include <gradine/output.h>
#include <gradine/var.h>

namespace gradine {

struct GRADINE_API EinsumOptions {
  std::string equation{};
};

struct GRADINE_API EinsumBackwardOptions {
  std::string equation{};
  /// The position of the operand whose gradient is wanted.
  std::int64_t operand = 0;
};

namespace ops {

/// Takes 1 to 32 operands.
GRADINE_API Tensor einsum(const std::vector<Tensor>& xs, const Output& y,
                          const EinsumOptions& options, const Context& context = {});
/// The gradient of one of `xs`, whose own values are not read.
GRADINE_API Tensor einsum_backward(const Tensor& dy, const std::vector<Tensor>& xs,
                                   const Output& dx, const EinsumBackwardOptions& options,
                                   const Context& context = {});

}  // namespace ops

/// As the kernel of this name.
GRADINE_API Var einsum(std::string_view equation, const std::vector<Var>& xs);

}  // namespace gradine
