#include "graph/custom.h"

#include <gradine/custom.h>

#include "core/devices.h"
#include "graph/apply.h"
#include "runtime/custom_record.h"
#include "runtime/planner.h"

namespace gradine {
namespace graph {
namespace {

/// The record of one node. Its traits promise nothing, so no pass fuses it, repeats it or lets it
/// overwrite an input.
struct Custom : Operator {
  Custom(std::string given_name, CustomGradient given_gradient, std::size_t output_count)
      : full_name(std::move(given_name)), own_gradient(std::move(given_gradient)) {
    name = full_name;
    inputs = {{.name = "x", .holds = Port::Holds::anything}};
    outputs.assign(output_count, {.name = "y", .holds = Port::Holds::anything});
    variadic = true;
  }
  /// `name` points into `full_name`.
  Custom(const Custom&) = delete;

  std::string full_name;
  CustomGradient own_gradient;
  /// The operands before this one give the value alone, and the user's gradient does not see them.
  std::size_t first_x = 0;
};

std::vector<Spec> output_specs(const CustomOperator& op, std::span<const Spec> xs) {
  std::vector<Spec> plain;
  plain.reserve(xs.size());
  for (const Spec& x : xs) plain.emplace_back(x.shape(), x.dtype());
  return op.infer ? op.infer(plain) : std::vector{plain.front()};
}

void infer_custom(const CustomOperator& op, Inference& call) {
  const std::vector<Spec> ys = output_specs(op, call.inputs);
  require(ys.size() == call.outputs.size(), "infer gave {} outputs, and {} before", ys.size(),
          call.outputs.size());
  for (std::size_t i = 0; i < ys.size(); ++i) {
    require(static_cast<bool>(ys[i]), "infer gave Spec() for output {}", i);
    call.deduce(i, ys[i].shape(), ys[i].dtype());
  }
}

/// They are read-only if `Void` is const.
template <class Void>
std::vector<Tensor> tensors_of(const Run& run, const std::vector<Buffer>& buffers) {
  std::vector<Tensor> tensors;
  tensors.reserve(buffers.size());
  for (const Buffer& buffer : buffers)
    tensors.push_back(Tensor::wrap(run.data<Void>(buffer), buffer));
  return tensors;
}

void plan_custom(const CustomOperator& op, Planner& plan) {
  const auto widened = [](const Spec& spec) {
    return size_of(spec.dtype()) == 2 ? DType::f32 : spec.dtype();
  };
  std::vector<Buffer> xs;
  std::vector<Buffer> ys;
  for (const Spec& x : plan.signature().inputs) xs.push_back(plan.input(xs.size(), widened(x)));
  for (const Spec& y : plan.signature().outputs) {
    ys.push_back(plan.output(ys.size(), widened(y)));
    plan.fill(0, ys.back());
  }
  // The plan keeps the record, and so `op`, alive.
  plan.step([&op, xs, ys](const Run& run) {
    op.forward(tensors_of<const void>(run, xs), tensors_of<void>(run, ys), run.context());
  });
}

Var moved(const Var& x, Device device) {
  if (x.spec().device() == device) return x;
  Output there = make();
  there.device = device;
  return apply("reorder", {x}, {}, {there});
}

void require_present(std::string_view op, const std::vector<Var>& xs) {
  const auto missing = std::ranges::find(xs, Var());
  require(missing == xs.end(), "{}: input {} is an empty Var", op, missing - xs.begin());
}

/// The outputs of a node that runs `op` on inputs that are on the CPU.
std::vector<Var> apply_custom(const CustomOperator& op, std::string name, std::vector<Var> xs) {
  std::vector<Spec> specs(xs.size());
  std::ranges::transform(xs, specs.begin(), &Var::spec);
  const std::size_t count = output_specs(op, specs).size();
  require(count > 0, "{}: infer gave no outputs", name);

  const auto record = std::make_shared<Custom>(std::move(name), op.gradient, count);
  record->infer = [op](Inference& call) { infer_custom(op, call); };
  record->implementations = {{"user", [op](Planner& plan) { plan_custom(op, plan); }}};
  const Var first = apply(record->name, std::move(xs), CustomRecord(record));
  std::vector<Var> ys(count);
  for (std::size_t i = 0; i < count; ++i) ys[i] = Access::sibling(first, i);
  return ys;
}

}  // namespace

bool is_custom(const Node& node) { return node.options.type() == typeid(CustomRecord); }

std::vector<Var> custom_gradients(const Var& y, std::vector<Var> dys) {
  const Node& node = node_of(y);
  const auto& op = static_cast<const Custom&>(*node.op);
  require<Unsupported>(op.own_gradient != nullptr, "grad: {} was given no gradient", op.name);
  const std::vector<Var> xs(node.operands.begin() + op.first_x, node.operands.end());
  std::vector<Var> ys;
  for (Var& dy : dys) {
    ys.push_back(Access::sibling(y, ys.size()));
    if (!dy && is_floating(ys.back().dtype())) dy = filled_like(ys.back(), 0);
  }

  std::vector<Var> dxs = op.own_gradient(xs, ys, dys);
  require(dxs.size() == xs.size(), "grad: {} gave {} gradients for {} inputs", op.name, dxs.size(),
          xs.size());
  for (std::size_t i = 0; i < xs.size(); ++i) {
    if (!dxs[i]) continue;
    require(dxs[i].shape() == xs[i].shape(),
            "grad: {} gave a gradient of shape {} for input {}, which has shape {}", op.name,
            dxs[i].shape(), i, xs[i].shape());
    dxs[i] = apply("reorder", {dxs[i]}, {}, {like(xs[i])});
  }
  dxs.insert(dxs.begin(), op.first_x, Var());
  return dxs;
}

}  // namespace graph

std::vector<Var> CustomOperator::operator()(const std::vector<Var>& xs) const {
  const auto is_blank = [](unsigned char letter) { return letter <= ' '; };
  require(!name.empty() && std::ranges::none_of(name, is_blank),
          "a custom operator needs a name of one word");
  const std::string full_name = "custom:" + name;
  require(forward != nullptr, "{}: forward is null", full_name);
  require(!xs.empty(), "{}: expected at least one input", full_name);
  graph::require_present(full_name, xs);

  const Device device = graph::device_for(xs);
  if (!is_gpu(device)) return graph::apply_custom(*this, full_name, xs);
  const auto move_all = [](std::vector<Var> vars, Device to) {
    for (Var& var : vars) var = graph::moved(var, to);
    return vars;
  };
  Context context = graph::context_or_default(graph::context_for(xs));
  const Scope on_gpu(context);
  std::vector<Var> vars = move_all(xs, Device::cpu);
  {
    context.device = Device::cpu;
    const Scope on_cpu(context);
    vars = graph::apply_custom(*this, full_name, vars);
  }
  return move_all(vars, device);
}

Var with_gradient(const Var& y, const std::vector<Var>& xs, CustomGradient gradient) {
  require(gradient != nullptr, "with_gradient: gradient is null");
  graph::require_present("with_gradient", xs);
  const auto record = std::make_shared<graph::Custom>("with_gradient", std::move(gradient), 1);
  record->first_x = 1;
  record->infer = [](Inference& call) {
    call.deduce_moved(0, call.inputs[0].shape(), call.inputs[0]);
  };
  record->decomposition = [](Planner& plan) { plan.copy(plan.input(0), plan.output(0)); };
  record->traits.may_be_identity = true;
  std::vector<Var> operands{y};
  operands.insert(operands.end(), xs.begin(), xs.end());
  return graph::apply(record->name, std::move(operands), CustomRecord(record));
}

}  // namespace gradine
