// Gradient rules. A rule builds graph operators, and only for the inputs that need them. Most
// operators have none of their own, since `Operator::gradient` lists their backward calls.
#pragma once

#include "graph/apply.h"

namespace gradine::graph {

/// What a rule works on: one node, and the gradient of its first output.
class Backward {
 public:
  Backward(Var y, Var dy, std::vector<bool> needed)
      : y_(std::move(y)), dy_(std::move(dy)), needed_(std::move(needed)), set_(needed_.size()) {}

  const Var& y() const { return y_; }
  const Var& dy() const { return dy_; }
  std::size_t input_count() const { return needed_.size(); }
  const Var& input(std::size_t position) const { return node_of(y_).operands[position]; }
  /// Another output of the forward node, which makes it from now on.
  Var saved(std::size_t output) const { return demand(y_, output); }
  template <class Options>
  const Options& options() const {
    return std::any_cast<const Options&>(node_of(y_).options);
  }

  bool needs(std::size_t input) const { return needed_[input]; }

  /// Adds the operator `op`, whose outputs are the gradients of `inputs`, in that order. Each has
  /// its input's shape, type and layout. Those that nobody needs are skipped, and so is the whole
  /// operator if that is all of them.
  void emit(const std::vector<std::size_t>& inputs, std::string_view op, std::vector<Var> operands,
            std::any options = {});
  /// Emits the calls of `Operator::gradient`.
  void emit_declared();

  const std::vector<Var>& gradients() const { return set_; }

 private:
  /// What a name in a `GradientCall` stands for.
  Var named(std::string_view name) const;

  Var y_;
  Var dy_;
  std::vector<bool> needed_;
  std::vector<Var> set_;
};

/// A node that reads some x, and the gradient of its result.
struct Reader {
  Var y;
  Var dy;
};

/// What an operator does in a graph, where its record does not say it all.
struct Rule {
  std::string_view op{};
  /// In place of `Backward::emit_declared`.
  std::function<void(Backward&)> build{};
  /// In place of `build`, for an operator that reads a part of its first input, x. It is given all
  /// such readers of x at once, and returns terms of the gradient of x.
  std::vector<Var> (*join)(const Var& x, std::span<const Reader> readers) = nullptr;
  /// Calls the operator's expression function, if that does more than `apply`. There is an operand
  /// for each input, and the options are the operator's.
  Var (*expression)(const std::vector<Var>& operands, const std::any& options) = nullptr;
};

/// Each is in the file of its family's expressions.
std::vector<Rule> conv_rules();
std::vector<Rule> dropout_rules();
std::vector<Rule> einsum_rules();
std::vector<Rule> layout_rules();
std::vector<Rule> norm_rules();
std::vector<Rule> pool_rules();
std::vector<Rule> resize_rules();
std::vector<Rule> slicing_rules();

/// For an operator that has none, a rule whose members are all null.
const Rule& rule_of(std::string_view op);

}  // namespace gradine::graph
