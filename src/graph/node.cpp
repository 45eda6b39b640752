#include "graph/node.h"

#include <utility>

namespace gradine {
namespace graph {

Node::~Node() {
  std::vector<std::shared_ptr<Node>> orphans;
  const auto adopt = [&](Var& var) {
    std::shared_ptr<Node> node = Access::release(var);
    if (node.use_count() == 1) orphans.push_back(std::move(node));
  };
  const auto adopt_edges = [&](Node& node) {
    for (Var& operand : node.operands) adopt(operand);
    for (Request& request : node.requests) adopt(request.like);
  };
  adopt_edges(*this);
  while (!orphans.empty()) {
    const std::shared_ptr<Node> last = std::move(orphans.back());
    orphans.pop_back();
    adopt_edges(*last);
  }
}

const Context& context_or_default(const std::shared_ptr<const Context>& context) {
  static const Context standard;
  return context ? *context : standard;
}

Var Access::make(std::shared_ptr<Node> node, std::size_t output) {
  Var var;
  var.node_ = std::move(node);
  var.output_ = output;
  return var;
}

Node& Access::node(const Var& var) {
  require(var.node_ != nullptr, "expected an expression, got an empty Var");
  return *var.node_;
}

std::shared_ptr<const Context>& scope_context() {
  // It is not destroyed, since MinGW frees a thread's variables first. Scopes leave it empty.
  union Kept {
    Kept() : context() {}
    ~Kept() {}  // NOLINT(modernize-use-equals-default)
    std::shared_ptr<const Context> context;
  };
  thread_local Kept kept;
  return kept.context;
}

}  // namespace graph

Scope::Scope(const Context& context)
    : outer_(std::exchange(graph::scope_context(), std::make_shared<Context>(context))) {}

Scope::~Scope() { graph::scope_context() = std::move(outer_); }

}  // namespace gradine
