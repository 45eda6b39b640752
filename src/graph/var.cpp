#include <gradine/ops/layout.h>
#include <gradine/var.h>

#include "core/device.h"
#include "core/memory.h"
#include "graph/apply.h"
#include "graph/evaluate.h"

namespace gradine {
namespace {

using graph::Access;
using graph::Node;
using graph::node_of;

Var make_leaf(Node::Role role, const Spec& spec) {
  const auto node = std::make_shared<Node>();
  node->role = role;
  node->context = graph::scope_context();
  const Device device = node->run_context().device;
  require_back_end(device);
  node->specs = {device == Device::cpu ? spec : on_device(spec, device)};
  node->values.resize(1);
  return Access::make(node);
}

Var copy_into_leaf(Node::Role role, const Tensor& value) {
  require(static_cast<bool>(value), "a constant or a parameter needs a tensor, got Tensor()");
  Var leaf =
      make_leaf(role, Spec(value.shape(), value.dtype(), value.layout().dense(), value.device()));
  Node& node = node_of(leaf);
  node.values[0] = ops::reorder(value, node.specs[0], node.run_context());
  return leaf;
}

Node& changeable(const Var& var, std::string_view action) {
  Node& node = node_of(var);
  require(node.role == Node::Role::input || node.role == Node::Role::parameter,
          "{}: only an input or a parameter can be changed, but this is {}", action,
          node.is_leaf() ? "a constant" : text("the result of {}", node.op->name));
  return node;
}

/// Marks the leaf as written. Its storage may lack a draft that is pending.
const Tensor& begin_write(const Var& var) {
  Node& node = changeable(var, "write");
  Tensor& storage = node.values[0];
  if (!storage) storage = Tensor::zeros(node.specs[0], node.run_context());
  require(storage.writable(), "write: the leaf is bound to const memory");
  graph::mark_written(node);
  return storage;
}

void replace_storage(Node& node, const Spec& spec, const Tensor& storage) {
  const bool resized = spec != node.specs[0];
  node.specs[0] = spec;
  node.values[0] = storage;
  node.draft_pending = false;
  resized ? graph::mark_resized(node) : graph::mark_written(node);
}

}  // namespace

Spec Var::spec() const { return graph::current_spec(*this); }

Tensor Var::storage() const {
  const auto value = std::make_shared<Tensor>(graph::current_value(*this));
  return Tensor::wrap(value->data(), *value, value);
}

Tensor Var::mutable_storage() const {
  begin_write(*this);
  return graph::current_value(*this);
}

Tensor Var::row_major(DType dtype) const {
  const Tensor& value = graph::current_value(*this);
  const Spec wanted(value.shape(), dtype);
  if (value.spec() == wanted) return value;

  auto& readings = node_->readings;
  auto reading = std::ranges::find_if(readings, [&](const graph::Reading& other) {
    return other.output == output_ && other.tensor.dtype() == dtype;
  });
  if (reading == readings.end()) reading = readings.insert(reading, {.output = output_});
  if (reading->tensor.spec() != wanted) {
    reading->tensor = ops::reorder(value, wanted, node_->run_context());
  } else if (reading->made != node_->value_state.changed) {
    ops::reorder(value, reading->tensor, node_->run_context());
  }
  reading->made = node_->value_state.changed;
  return reading->tensor;
}

Tensor Var::mutable_row_major(DType dtype) const {
  Node& node = node_of(*this);
  // A draft that holds the storage's values spares a copy back, and on a GPU a wait.
  const bool mirrors = node.draft_made == node.value_state.changed && dtype == this->dtype();
  const Spec wanted(begin_write(*this).shape(), dtype);
  if (!(node.draft_pending || mirrors) || node.draft.spec() != wanted) {
    const Tensor& storage = graph::current_value(*this);
    if (storage.spec() == wanted) return storage;
    const Output draft = node.draft.spec() == wanted ? Output(node.draft) : Output(wanted);
    node.draft = ops::reorder(storage, draft, node.run_context());
  }
  node.draft_pending = true;
  node.draft_made = node.value_state.changed;
  return node.draft;
}

void Var::bind(const Tensor& tensor) const {
  Node& node = changeable(*this, "bind");
  require(static_cast<bool>(tensor), "bind: expected a tensor, got Tensor()");
  require(node.role == Node::Role::input || tensor.shape() == node.specs[0].shape(),
          "bind: the tensor has shape {}, but the parameter has {}", tensor.shape(),
          node.specs[0].shape());
  replace_storage(node, tensor, tensor);
}

void Var::resize(const Shape& shape) const {
  Node& node = node_of(*this);
  require(node.role == Node::Role::input, "resize: only an input can be resized");
  const Spec& old = node.specs[0];
  if (shape == old.shape()) return;
  const Layout layout = shape.size() == old.rank() ? old.layout().dense() : Layout();
  replace_storage(node, Spec(shape, old.dtype(), layout, old.device()), {});
}

Var input(const Shape& shape, DType dtype, const Layout& layout) {
  return make_leaf(Node::Role::input, Spec(shape, dtype, layout));
}

Var constant(const Tensor& value) { return copy_into_leaf(Node::Role::constant, value); }

Var constant(double value, DType dtype) {
  return constant(Tensor::from_values(Spec({}, dtype), {value}));
}

Var parameter(const Tensor& initial) { return copy_into_leaf(Node::Role::parameter, initial); }

Var detach(const Var& x) {
  Var result = graph::apply("reorder", {x}, {}, {graph::like(x)});
  node_of(result).stops_gradient = true;
  return result;
}

}  // namespace gradine
