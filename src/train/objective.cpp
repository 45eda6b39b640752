#include "train/objective.h"

#include <cmath>

#include "graph/apply.h"
#include "graph/walk.h"

namespace gradine {

using graph::node_of;

Objective::Objective(const Var& loss, const std::vector<Var>& parameters) : loss_(loss) {
  require(loss.spec().count() == 1, "step: the loss has shape {}, expected one element",
          loss.shape());
  const Scope scope(context());
  if (needs_scaling()) scale_ = input(loss.shape());
  gradients_ = grad(loss, parameters, scale_);
  for (const Var& gradient : needs_scaling() ? gradients_ : std::vector<Var>()) {
    gradient_sums_.push_back(graph::apply("sum", {gradient}, {}, {make({}, DType::f32)}));
  }

  for (const Var& var : graph::topological_order(loss)) {
    const graph::Node& node = node_of(var);
    for (std::size_t i = 0; i < node.specs.size() && !node.is_leaf(); ++i) {
      const Port& port = node.op->outputs[i];
      if (!port.advances || !node.specs[i]) continue;
      const Var& state = node.operands[*port.advances];
      const graph::Node::Role role = node_of(state).role;
      require(role == graph::Node::Role::parameter || role == graph::Node::Role::input,
              "step: {} advances its {}, which must be a parameter or an input", node.op->name,
              node.op->input(*port.advances).name);
      advances_.push_back({state, graph::Access::sibling(var, i)});
    }
  }
}

std::optional<std::vector<Tensor>> Objective::gradients(double scale) const {
  if (scale_) scale_.write<float>()[0] = static_cast<float>(scale);
  // On a GPU, all the work is under way before the first read waits.
  for (const Var& sum : gradient_sums_) sum.storage();
  for (const Var& sum : gradient_sums_) {
    if (!std::isfinite(sum.read<float>()[0])) return {};
  }
  std::vector<Tensor> values;
  values.reserve(gradients_.size());
  for (const Var& gradient : gradients_) values.push_back(gradient.storage());
  return values;
}

void Objective::advance_state() {
  // All are read before any is written, since a write would have the others computed anew.
  std::vector<Tensor> next;
  next.reserve(advances_.size());
  for (const Advance& advance : advances_) next.push_back(advance.next.storage());
  for (std::size_t i = 0; i < next.size(); ++i) {
    const std::array state{advances_[i].state.mutable_storage()};
    advances_[i].copy.run("reorder", {}, {&next[i], 1}, state, context());
  }
}

}  // namespace gradine
