// Operators and gradients of your own. docs/custom.md has examples.
#pragma once

#include <gradine/var.h>

namespace gradine {

/// Builds the gradient of each input `xs[i]`, with that input's shape, from the outputs `ys` and
/// their gradients `dys`. `Var()` stands for zeros, and is what an input that is not floating gets.
///
/// `grad` calls it, in the context of the operator. An output that the loss does not read has zeros
/// in `dys`, and one that is not floating has `Var()`. What it builds is differentiated in turn for
/// gradients of gradients. To compute a gradient by code of your own, call a second operator here.
using CustomGradient = std::function<std::vector<Var>(
    const std::vector<Var>& xs, const std::vector<Var>& ys, const std::vector<Var>& dys)>;

/// An operator that your code computes, in expressions, programs and training steps alike.
///
/// Whatever its functions throw reaches the caller that made them run. They must not read or change
/// the expressions that they are a part of.
struct GRADINE_API CustomOperator {
  /// Adds it to the graph, and returns its outputs. They keep a copy of this struct.
  std::vector<Var> operator()(const std::vector<Var>& xs) const;

  /// One word. Errors, profiles and `operation_of` call the operator "custom:NAME".
  std::string name;
  /// Fills the outputs, which start as zeros. All tensors are row-major and on the CPU, with f32 in
  /// place of the 16-bit types, and last until it returns. Their data is copied where that differs.
  ///
  /// The outputs must depend on the inputs alone, since they are cached, and are not computed if
  /// nothing reads them. It is called on the thread that reads or runs the graph.
  std::function<void(std::span<const Tensor> xs, std::span<const Tensor> ys, const Context&)>
      forward;
  /// If it is null, `grad` throws `Unsupported` where it meets the operator.
  CustomGradient gradient{};
  /// Checks the inputs, and gives the shape and the type of each output. It is called often, and
  /// after a resize must give as many as before. Null gives one output like the first input.
  std::function<std::vector<Spec>(std::span<const Spec> xs)> infer{};
};

/// The value of `y`, whose gradient goes to `xs` as `gradient` says, and not into the expression
/// `y`. A straight-through estimator is `with_gradient(round(x), {x}, ...)` that returns `dys`.
GRADINE_API Var with_gradient(const Var& y, const std::vector<Var>& xs, CustomGradient gradient);

}  // namespace gradine
