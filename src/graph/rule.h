// Gradient rules. A rule builds graph operators, and only for the inputs that need them.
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
  void emit(std::initializer_list<std::size_t> inputs, std::string_view op,
            std::vector<Var> operands, std::any options = {});

  const std::vector<Var>& gradients() const { return set_; }

 private:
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

struct Rule {
  std::string_view op;
  std::function<void(Backward&)> build{};
  /// In place of `build`, for an operator that reads a part of its first input, x. It is given all
  /// such readers of x at once, and returns terms of the gradient of x.
  std::vector<Var> (*join)(const Var& x, std::span<const Reader> readers) = nullptr;
};

#define GRADINE_FAMILY(family) std::vector<Rule> family##_rules();
#include "ops/families.def"
#undef GRADINE_FAMILY

/// Null for an operator that has no gradient.
const Rule* find_rule(std::string_view op);

}  // namespace gradine::graph
