#include "graph/tangent.h"

#include <gradine/ops/elementwise.h>
#include <gradine/ops/layout.h>
#include <gradine/ops/reduce.h>

#include "core/index.h"
#include "graph/grad.h"

namespace gradine::graph {
namespace {

const Operator& forward_of(const Node& node) { return find_operator(node.op->backward_of); }

/// `Var()` if no port has this name.
Var at_port(const std::vector<Port>& ports, const std::vector<Var>& vars, std::string_view name) {
  const auto port = std::ranges::find(ports, name, &Port::name);
  return port == ports.end() ? Var() : vars[port - ports.begin()];
}

/// True if the node has one result, and reads only dy and the forward operator's indices.
bool is_linear(const Tangent& tangent) {
  const Node& node = tangent.node();
  const auto is_index = [&](const Port& port) {
    const Var operand = tangent.operand(port.name);
    return operand && !is_floating(operand.dtype());
  };
  return node.op->outputs.size() == 1 &&
         std::ranges::count_if(forward_of(node).inputs, is_index) + 1 == std::ssize(node.operands);
}

Var linear_tangent(const Tangent& tangent) {
  std::vector<Var> operands;
  for (const Port& port : forward_of(tangent.node()).inputs) {
    const Var direction = tangent.along(port.name);
    operands.push_back(direction ? direction : tangent.operand(port.name));
  }
  Var result = tangent.forward(std::move(operands));
  node_of(result).stream = tangent.node().stream;
  return result;
}

TangentFunction rule_for(const Tangent& tangent) {
  static const std::vector<TangentRule> rules = [] {
    std::vector<TangentRule> all;
    for (const auto kind : {elementwise_tangents, loss_tangents, norm_tangents, product_tangents,
                            selection_tangents}) {
      std::ranges::move(kind(), std::back_inserter(all));
    }
    return all;
  }();
  const Operator& op = *tangent.node().op;
  const auto found = std::ranges::find(rules, op.name, &TangentRule::op);
  if (found != rules.end()) return found->build;
  require<Unsupported>(is_linear(tangent),
                       "grad: {} has no gradients of gradients (double backward)", op.backward_of);
  return linear_tangent;
}

}  // namespace

Tangent::Tangent(const Node& node, std::vector<Var> directions)
    : node_(&node), operands_(node.operands), directions_(std::move(directions)) {}

Var Tangent::operand(std::string_view name) const {
  return at_port(node_->op->inputs, operands_, name);
}

Var Tangent::frozen(std::string_view name) const {
  const Var var = operand(name);
  return var ? detach(var) : var;
}

Var Tangent::dy() const { return operand(text("d{}", forward_of(*node_).outputs[0].name)); }

Var Tangent::along(std::string_view name) const {
  return at_port(node_->op->outputs, directions_, text("d{}", name));
}

std::vector<Var> Tangent::given() const {
  std::vector<Var> all = operands_;
  all.insert(all.end(), directions_.begin(), directions_.end());
  return all;
}

Var Tangent::forward(std::vector<Var> operands) const {
  return apply(node_->op->backward_of, std::move(operands), node_->options, {like(dy())});
}

Var Tangent::backward(std::vector<Var> operands, const Var& shaped, std::size_t output) const {
  std::vector<Request> requests(output + 1);
  requests[output] = like(shaped);
  return Access::sibling(
      apply(node_->op->name, std::move(operands), node_->options, std::move(requests)), output);
}

Tangent Tangent::widened() const {
  Tangent wide = *this;
  for (std::vector<Var>* const vars : {&wide.operands_, &wide.directions_}) {
    for (Var& var : *vars) {
      if (var && size_of(var.dtype()) == 2) var = cast(var, DType::f32);
    }
  }
  return wide;
}

TangentFunction in_full_precision(TangentFunction build) {
  return [build = std::move(build)](const Tangent& tangent) {
    const Tangent wide = tangent.widened();
    Context context = tangent.node().run_context();
    if (context.precision != Precision::f16 && context.precision != Precision::bf16) {
      return build(wide);
    }
    context.precision = Precision::normal;
    const Scope scope(context);
    return build(wide);
  };
}

TangentFunction defined_by(std::vector<std::string_view> names, Definition definition) {
  return in_full_precision([names = std::move(names), definition](const Tangent& tangent) {
    // Each input gets a node of its own, since two may be one expression.
    std::vector<Var> xs;
    xs.reserve(names.size());
    for (const std::string_view name : names) {
      xs.push_back(apply("reorder", {tangent.operand(name)}));
    }
    const Var y = definition(tangent, xs);
    // ⟨Jᵀ·w, v⟩ is linear in w, and its gradient at any w is J·v.
    const Var w = filled_like(y, 1);
    const std::vector<Var> slopes = differentiate(y, xs, w, tangent.given()).values;
    Var product;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (const Var v = tangent.along(names[i])) product = plus(product, sum(slopes[i] * v));
    }
    return differentiate(product, {w}, {}, tangent.given()).values.front();
  });
}

Var plus(const Var& a, const Var& b) {
  if (a && b) return a + b;
  return a ? a : b;
}

Var times(const Var& a, const Var& b) { return a && b ? a * b : Var(); }

Var per_channel(const Var& values, const Var& x) {
  if (!values) return {};
  const int rank = x.spec().rank();
  return reshape(values, rank < 2 ? Shape() : joined({-1}, Dims::filled(rank - 2, 1)));
}

Var tangent_of(const Tangent& tangent) {
  return apply("broadcast", {rule_for(tangent)(tangent)}, {}, {like(tangent.dy())});
}

}  // namespace gradine::graph
