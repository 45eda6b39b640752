// Gradients of gradients.
//
// A backward operator computes Jᵀ·dy, where J is the Jacobian of its forward operator. If v is the
// gradient that arrives at its results, then ⟨Jᵀ·dy, v⟩ = ⟨dy, J·v⟩. So the gradient of dy is the
// tangent J·v, and its other operands get theirs by sending dy back through that tangent. A rule
// therefore only spells J·v, with operators that have gradients, and every order follows.
#pragma once

#include "graph/apply.h"

namespace gradine::graph {

/// What a rule works on: the node of a backward operator, and the gradients of its results.
class Tangent {
 public:
  /// `directions` has one for each output of the node, or `Var()` for zeros.
  Tangent(const Node& node, std::vector<Var> directions);

  const Node& node() const { return *node_; }
  template <class Options>
  const Options& options() const {
    return std::any_cast<const Options&>(node_->options);
  }

  /// The backward operator's input of this name. `Var()` if it has none, or it was left out.
  Var operand(std::string_view name) const;
  /// The same, but the tangent is taken not to change with it.
  Var frozen(std::string_view name) const;
  /// The tangent has the spec of this, and must not depend on its value.
  Var dy() const;
  /// The direction in which the forward operator's input of this name moves. `Var()` if it stays.
  Var along(std::string_view name) const;

  /// All operands and directions.
  std::vector<Var> given() const;

  /// The forward operator with the node's options, on other operands.
  Var forward(std::vector<Var> operands) const;
  /// The same for the backward operator. Returns `output`, with the spec of `shaped`.
  Var backward(std::vector<Var> operands, const Var& shaped, std::size_t output = 0) const;

  /// A copy with f32 in place of the 16-bit types.
  Tangent widened() const;

 private:
  const Node* node_;
  std::vector<Var> operands_;
  std::vector<Var> directions_;
};

/// Returns J·v, or anything that broadcasts to it. At least one direction is given.
using TangentFunction = std::function<Var(const Tangent&)>;

/// A backward operator needs no rule if all that it reads besides dy is the forward operator's
/// indices: that one is then taken to be linear, and so to be its own tangent.
struct TangentRule {
  /// The backward operator.
  std::string_view op;
  TangentFunction build;
};

/// For a rule of many steps, which 16 bits would each round, or overflow in.
TangentFunction in_full_precision(TangentFunction build);

/// Derives the rule from a `definition` of the forward operator by simpler ones. That is given the
/// inputs of these `names`, and must have the kernel's slopes at ties and kinks too.
using Definition = Var (*)(const Tangent&, const std::vector<Var>& inputs);
TangentFunction defined_by(std::vector<std::string_view> names, Definition definition);

/// The sum and the product, where `Var()` stands for zeros.
Var plus(const Var& a, const Var& b);
Var times(const Var& a, const Var& b);
/// One value, or one for each channel, at a shape that broadcasts along axis 1 of `x`.
Var per_channel(const Var& values, const Var& x);

/// Each is in a file of graph/tangents/.
std::vector<TangentRule> elementwise_tangents();
std::vector<TangentRule> loss_tangents();
std::vector<TangentRule> norm_tangents();
std::vector<TangentRule> product_tangents();
std::vector<TangentRule> selection_tangents();

/// J·v for the node of a backward operator, with the spec of its dy. Throws `Unsupported` if there
/// is no rule.
Var tangent_of(const Tangent& tangent);

}  // namespace gradine::graph
