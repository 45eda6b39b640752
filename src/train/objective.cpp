#include "train/objective.h"

#include <cmath>

#include "core/random.h"
#include "graph/apply.h"
#include "graph/walk.h"

namespace gradine {

using graph::node_of;

Objective::Objective(const Var& loss, const std::vector<Var>& parameters)
    : loss_(loss), parameter_count_(parameters.size()) {
  require(loss.spec().count() == 1, "step: the loss has shape {}, expected one element",
          loss.shape());
  const Scope scope(context());
  if (needs_scaling()) scale_ = input(loss.shape());
  std::vector<Var> outputs = grad(loss, parameters, scale_);
  outputs.insert(outputs.begin(), loss);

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
      advances_.push_back({state});
      const bool draws = node.op->name == "dropout";
      if (draws && std::ranges::count(generators_, state) == 0) generators_.push_back(state);
      outputs.push_back(graph::Access::sibling(var, i));
    }
  }
  program_.emplace(std::move(outputs));
}

double Objective::compute(double scale, const GradientExchange& exchange) {
  if (scale_) scale_.write<float>()[0] = static_cast<float>(scale);
  worker_ = exchange.worker;
  toggle_seeds();
  try {
    program_->run([&](std::size_t output) {
      const bool is_gradient = output >= 1 && output <= parameter_count_;
      if (is_gradient && exchange.ready) exchange.ready(output - 1, gradient(output - 1));
    });
  } catch (...) {
    toggle_seeds();
    throw;
  }
  toggle_seeds();
  const double loss = number_in(program_->output(0), read_loss_);
  return exchange.finish ? exchange.finish(loss) : loss;
}

bool Objective::overflowed() {
  if (!needs_scaling()) return false;
  if (!total_) total_ = Tensor::empty(Spec({}, DType::f32, {}, gradient(0).device()), context());
  add_to_total_.resize(parameter_count_);
  for (std::size_t i = 0; i < parameter_count_; ++i) {
    add_to_total_[i].run("sum", {}, std::array{gradient(i)}, {&total_, 1}, context(), i > 0);
  }
  return !std::isfinite(number_in(total_, read_total_));
}

void Objective::advance_state() {
  for (std::size_t output = 1 + parameter_count_; Advance & advance : advances_) {
    const std::array state{advance.state.mutable_storage()};
    advance.copy.run("reorder", {}, std::array{program_->output(output++)}, state, context());
  }
  // The next states carry the seeds that the program ran on.
  toggle_seeds();
}

void Objective::toggle_seeds() const {
  if (worker_ == 0) return;
  for (const Var& state : generators_)
    state.write<Index>()[0] ^= static_cast<Index>(scramble(worker_));
}

double Objective::number_in(const Tensor& tensor, CachedPlan& copy) const {
  double number = 0;
  const std::array here{Tensor::wrap(&number, tensor.shape())};
  copy.run("reorder", {}, {&tensor, 1}, here, context());
  return number;
}

}  // namespace gradine
