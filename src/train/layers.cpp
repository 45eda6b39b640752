#include <gradine/layers.h>
#include <gradine/ops/matmul.h>

#include <unordered_set>

#include "core/random.h"
#include "core/text.h"
#include "graph/node.h"

namespace gradine::nn {
namespace {

/// For weights [A, B, kernel...].
double bound_for(const Shape& weights) {
  return 1 / std::sqrt(std::max<Index>(part_of(weights, 1).product(), 1));
}

Shape filters(std::string_view layer, Index outer, Index inner, Index groups, const Shape& kernel) {
  require(groups >= 1 && outer % groups == 0 && inner % groups == 0,
          "{}: groups is {}, which does not divide both {} and {} channels", layer, groups, outer,
          inner);
  return joined({outer, inner / groups}, kernel);
}

const Var& only(const std::vector<Var>& outputs) {
  require(outputs.size() == 1, "the layer gives {} values, expected one; outputs() gives them all",
          outputs.size());
  return outputs[0];
}

/// True if one value may become several in the layer. An ONNX network does not count: among other
/// layers it gives what it gives when it is called.
bool branches(const Layer& layer) {
  const auto child_branches = [](const auto& child) { return branches(*child.second); };
  return dynamic_cast<const MultiLayer*>(&layer) != nullptr ||
         (dynamic_cast<const Sequential*>(&layer) != nullptr &&
          std::ranges::any_of(layer.children(), child_branches));
}

std::vector<Var> through_children(const Layer& layer, std::vector<Var> values) {
  for (const auto& [name, child] : layer.children()) {
    const bool is_plain = values.size() == 1 && !branches(*child);
    values = is_plain ? std::vector{(*child)(values[0])} : child->outputs(values);
  }
  return values;
}

}  // namespace

Tensor Initializer::uniform(const Shape& shape, double bound) {
  const Spec spec(shape, dtype_);
  Random random(seed());
  std::vector<double> values(spec.count());
  for (double& value : values) value = random.uniform(-bound, bound);
  return Tensor::from_values(spec, values);
}

Tensor Initializer::filled(const Shape& shape, double value) const {
  const Spec spec(shape, dtype_);
  return Tensor::from_values(spec, std::vector(spec.count(), value));
}

std::uint64_t Initializer::seed() { return Random(seed_, draws_++).bits(); }

std::vector<Var> Layer::outputs(const std::vector<Var>& inputs) const {
  require(inputs.size() == 1, "the layer takes one value, but got {}", inputs.size());
  return {forward(inputs[0])};
}

std::vector<Var> Layer::parameters() const {
  std::vector<Var> all;
  // Copies of a layer share its parameters.
  std::unordered_set<const graph::Node*> seen;
  const auto add = [&](const Var& var) {
    if (seen.insert(&graph::node_of(var)).second) all.push_back(var);
  };
  for (const NamedVar& own : parameters_) add(own.var);
  for (const auto& [name, child] : children_) std::ranges::for_each(child->parameters(), add);
  return all;
}

std::vector<NamedVar> Layer::state() const {
  std::vector<NamedVar> all = parameters_;
  all.insert(all.end(), other_state_.begin(), other_state_.end());
  for (const auto& [name, child] : children_) {
    for (const NamedVar& entry : child->state()) {
      all.push_back({text("{}.{}", name, entry.name), entry.var});
    }
  }
  return all;
}

void Layer::set_training(bool training) {
  training_ = training;
  for (const auto& [name, child] : children_) child->set_training(training);
}

void Layer::require_new(const std::string& name) const {
  const auto has_it = [&](const auto& entries) {
    return std::ranges::any_of(entries, [&](const auto& entry) {
      const auto& [other, value] = entry;
      return other == name;
    });
  };
  require(!has_it(parameters_) && !has_it(other_state_) && !has_it(children_),
          "the layer already has something named '{}'", name);
}

void Layer::adopt(std::string name, std::shared_ptr<Layer> child) {
  require_new(name);
  children_.emplace_back(std::move(name), std::move(child));
}

Var Layer::add_parameter(std::string name, const Tensor& initial) {
  require_new(name);
  return parameters_.emplace_back(NamedVar{std::move(name), parameter(initial)}).var;
}

Var Layer::add_state(std::string name, const Tensor& initial) {
  require_new(name);
  return other_state_.emplace_back(NamedVar{std::move(name), parameter(initial)}).var;
}

void Layer::replace_state(std::vector<NamedVar> parameters, std::vector<NamedVar> other_state) {
  std::unordered_set<std::string_view> names;
  for (const auto& [name, child] : children_) names.insert(name);
  for (const std::vector<NamedVar>* list : {&parameters, &other_state}) {
    for (const auto& [name, var] : *list)
      require(names.insert(name).second, "the layer would have two things named '{}'", name);
  }
  parameters_ = std::move(parameters);
  other_state_ = std::move(other_state);
}

EvaluationMode::EvaluationMode(Layer& model) : modes_{{&model, model.training()}} {
  for (std::size_t i = 0; i < modes_.size(); ++i) {
    for (const auto& [name, child] : modes_[i].first->children()) {
      modes_.emplace_back(child.get(), child->training());
    }
  }
  model.set_training(false);
}

// Parents come before their children, whose own modes therefore prevail.
EvaluationMode::~EvaluationMode() {
  for (const auto& [layer, training] : modes_) layer->set_training(training);
}

Var MultiLayer::forward(const Var& x) const { return only(outputs({x})); }

Var Sequential::forward(const Var& x) const { return only(through_children(*this, {x})); }

std::vector<Var> Sequential::outputs(const std::vector<Var>& inputs) const {
  const bool is_plain = inputs.size() == 1 && !branches(*this);
  return is_plain ? Layer::outputs(inputs) : through_children(*this, inputs);
}

Linear::Linear(Initializer& init, Index inputs, Index outputs, Bias with_bias) {
  const Shape shape{outputs, inputs};
  weight = add_parameter("weight", init.uniform(shape, bound_for(shape)));
  if (with_bias == Bias::without) return;
  bias = add_parameter("bias", init.uniform({outputs}, bound_for(shape)));
}

Var Linear::forward(const Var& x) const { return linear(x, weight, bias); }

Conv::Conv(Initializer& init, Index in_channels, Index out_channels, const Shape& kernel,
           const ConvOptions& options, Bias with_bias)
    : options_(options) {
  const Shape shape = filters("Conv", out_channels, in_channels, options.groups, kernel);
  weight = add_parameter("weight", init.uniform(shape, bound_for(shape)));
  if (with_bias == Bias::without) return;
  bias = add_parameter("bias", init.uniform({out_channels}, bound_for(shape)));
}

Var Conv::forward(const Var& x) const { return conv(x, weight, bias, options_); }

ConvTranspose::ConvTranspose(Initializer& init, Index in_channels, Index out_channels,
                             const Shape& kernel, const ConvTransposeOptions& options,
                             Bias with_bias)
    : options_(options) {
  const Shape shape = filters("ConvTranspose", in_channels, out_channels, options.groups, kernel);
  weight = add_parameter("weight", init.uniform(shape, bound_for(shape)));
  if (with_bias == Bias::without) return;
  bias = add_parameter("bias", init.uniform({out_channels}, bound_for(shape)));
}

Var ConvTranspose::forward(const Var& x) const { return conv_transpose(x, weight, bias, options_); }

BatchNorm::BatchNorm(Initializer& init, Index channels, const BatchNormOptions& options)
    : weight(add_parameter("weight", init.filled({channels}, 1))),
      bias(add_parameter("bias", init.filled({channels}, 0))),
      running_mean(add_state("running_mean", init.filled({channels}, 0))),
      running_var(add_state("running_var", init.filled({channels}, 1))),
      options_(options) {}

Var BatchNorm::forward(const Var& x) const {
  BatchNormOptions options = options_;
  options.training = training();
  return batch_norm(x, weight, bias, running_mean, running_var, options);
}

GroupNorm::GroupNorm(Initializer& init, Index channels, const GroupNormOptions& options)
    : weight(add_parameter("weight", init.filled({channels}, 1))),
      bias(add_parameter("bias", init.filled({channels}, 0))),
      options_(options) {}

Var GroupNorm::forward(const Var& x) const { return group_norm(x, weight, bias, options_); }

LayerNorm::LayerNorm(Initializer& init, const Shape& shape, const LayerNormOptions& options)
    : weight(add_parameter("weight", init.filled(shape, 1))),
      bias(add_parameter("bias", init.filled(shape, 0))),
      options_(options) {
  options_.axis = -shape.size();
}

Var LayerNorm::forward(const Var& x) const { return layer_norm(x, weight, bias, options_); }

RmsNorm::RmsNorm(Initializer& init, const Shape& shape, const LayerNormOptions& options)
    : weight(add_parameter("weight", init.filled(shape, 1))), options_(options) {
  options_.axis = -shape.size();
}

Var RmsNorm::forward(const Var& x) const { return rms_norm(x, weight, options_); }

Dropout::Dropout(Initializer& init, const DropoutOptions& options)
    : generator(add_state("generator", dropout_state(init.seed()))), options_(options) {}

Var Dropout::forward(const Var& x) const {
  return training() ? dropout(x, generator, options_) : x;
}

}  // namespace gradine::nn
