#include "train/slot.h"

#include <gradine/ops/layout.h>

#include "graph/evaluate.h"

namespace gradine {
namespace {

/// The member of either optimiser's options.
auto& weight_decay_in(auto& options) {
  auto* const sgd = std::any_cast<SgdOptions>(&options);
  return sgd != nullptr ? sgd->weight_decay : std::any_cast<AdamWOptions>(&options)->weight_decay;
}

}  // namespace

void Scalars::give(std::span<Tensor> to, const Tensor& like, const std::array<double, 3>& values,
                   CallBatch& calls) {
  auto& [held, on_device, copy] = stores_[like.dtype() == DType::f64 ? 1 : 0];
  const bool is_new = !on_device || on_device.device() != like.device();
  if (is_new || values != held) {
    calls.flush();
    const Context& context = calls.context();
    if (is_new) on_device = Tensor::empty(Spec({3}, like.dtype(), {}, like.device()), context);
    held = values;
    copy.run("reorder", {}, std::array{Tensor::wrap(held.data(), {3})}, {&on_device, 1}, context);
  }
  const auto* element = static_cast<const std::byte*>(on_device.data());
  for (Tensor& scalar : to) {
    scalar = Tensor::wrap(element, Spec({}, like.dtype(), {}, like.device()));
    element += size_of(like.dtype());
  }
}

ParameterSlot::ParameterSlot(Var parameter, const Operator& op, std::any options)
    : parameter_(std::move(parameter)),
      op_(&op),
      options_(std::move(options)),
      inputs_(op.inputs.size()),
      outputs_(op.outputs.size()) {
  const Spec own = parameter_.spec();
  const Spec spec(own.shape(), own.dtype() == DType::f64 ? DType::f64 : DType::f32,
                  own.layout().dense(), own.device());
  for (std::size_t i = 1; i < outputs_.size(); ++i) {
    inputs_[i + 1] = outputs_[i] = Tensor::zeros(spec, own_context());
  }
}

Optimizer::Record ParameterSlot::record() const {
  return {rate_factor_, weight_decay_in(options_), gradient_sum(), ema_, skipped_};
}

void ParameterSlot::set_record(const Optimizer::Record& record) {
  require_magnitude("the rate's factor", record.rate_factor);
  require_magnitude("the weight decay", record.weight_decay);
  require(record.skipped >= 0, "the count of skipped updates is {}, expected 0 or more",
          record.skipped);
  const auto checked_copy = [&](std::string_view name, const Tensor& given) {
    require(!given || given.shape() == parameter_.shape(),
            "{} has shape {}, but the parameter has {}", name, given.shape(), parameter_.shape());
    return given ? copy_of(given) : Tensor();
  };
  const Tensor sum = checked_copy("gradient_sum", record.gradient_sum);
  ema_ = checked_copy("ema", record.ema);
  sum_ = sum;
  has_sum_ = static_cast<bool>(sum);
  rate_factor_ = record.rate_factor;
  skipped_ = record.skipped;
  set_weight_decay(record.weight_decay);
}

void ParameterSlot::set_weight_decay(double decay) {
  if (std::exchange(weight_decay_in(options_), decay) != decay) plans_.update = {};
}

void ParameterSlot::accumulate(const Tensor& gradient, double factor, Scalars& scalars,
                               CallBatch& calls) {
  if (!sum_) sum_ = Tensor::empty(outputs_.back(), own_context());
  std::array inputs{gradient, Tensor()};
  scalars.give({&inputs[1], 1}, sum_, {factor}, calls);
  CachedPlan& plan = has_sum_ ? plans_.add_to_sum : plans_.start_sum;
  calls.add(plan, "mul", {}, inputs, {&sum_, 1}, has_sum_);
  has_sum_ = true;
}

void ParameterSlot::update(const Tensor& gradient, double factor, double rate, Index step,
                           Scalars& scalars, CallBatch& calls) {
  inputs_[0] = outputs_[0] = parameter_.mutable_storage();
  inputs_[1] = gradient;
  scalars.give(
      std::span(inputs_).subspan(outputs_.size() + 1), outputs_.back(),
      {rate * rate_factor_, factor, static_cast<double>(std::max<Index>(step - skipped_, 1))},
      calls);
  calls.add(plans_.update, op_->name, options_, inputs_, outputs_);
  // A gradient holds the whole arena, which a resize must be able to free.
  inputs_[1] = {};
}

void ParameterSlot::update_ema(double decay, Scalars& scalars, CallBatch& calls) {
  const Tensor& value = graph::current_value(parameter_);
  if (!ema_) {
    ema_ = ops::reorder(value, outputs_.back().spec(), calls.context());
    return;
  }
  std::array inputs{ema_, value, Tensor()};
  scalars.give({&inputs[2], 1}, ema_, {1 - decay}, calls);
  calls.add(plans_.ema, "ema_step", {}, inputs, {&ema_, 1});
}

void ParameterSlot::load(const Tensor& values) {
  if (values) ops::reorder(values, parameter_.mutable_storage(), own_context());
  loaded_ = graph::node_of(parameter_).value_state.changed;
}

Tensor ParameterSlot::copy_of(const Tensor& values) const {
  return ops::reorder(values, outputs_.back().spec(), own_context());
}

}  // namespace gradine
