#include <gradine/optimizer.h>

#include <cmath>
#include <unordered_map>

#include "core/index.h"
#include "train/objective.h"

namespace gradine {
namespace {

// The loss is scaled by the largest power of two at which no f16 gradient overflows.
constexpr double kSmallestScale = 0x1p-14;
constexpr double kLargestScale = 0x1p24;
constexpr Index kStepsToGrow = 1000;

/// What an optimiser keeps for one parameter.
struct Slot {
  /// The parameter and its averages.
  std::vector<Tensor> outputs;
  /// The parameter, its gradient, its averages, and the scalars.
  std::vector<Tensor> inputs;
  double rate_factor = 1;
  CachedPlan update{};
};

/// The rate, the gradient's scale and the step's number, where a kernel can read them.
class Scalars {
 public:
  /// On a GPU, neighbours with equal values share one transfer.
  void give(std::span<Tensor> to, const Tensor& like, const std::array<double, 3>& values,
            const Context& context) {
    if (on_device_.device() != like.device() || !on_device_ || values != values_) {
      values_ = values;
      const std::array host{Tensor::wrap(values_.data(), {3})};
      if (!on_device_ || on_device_.device() != like.device()) {
        on_device_ = Tensor::empty(Spec({3}, like.dtype(), {}, like.device()), context);
      }
      copy_.run("reorder", {}, host, {&on_device_, 1}, context);
    }
    const auto* element = static_cast<const std::byte*>(on_device_.data());
    for (Tensor& scalar : to) {
      scalar = Tensor::wrap(element, Spec({}, like.dtype(), {}, like.device()));
      element += size_of(like.dtype());
    }
  }

 private:
  std::array<double, 3> values_{};
  Tensor on_device_;
  CachedPlan copy_;
};

}  // namespace

class Optimizer::State {
 public:
  State(std::string_view op_name, std::any options, std::vector<Var> list, double first_rate)
      : op(find_operator(op_name)),
        parameters(std::move(list)),
        rate(first_rate),
        options_(std::move(options)) {
    require_magnitude("the learning rate", rate);
    require(!parameters.empty(), "an optimiser needs at least one parameter");
    for (const Var& var : parameters) {
      const graph::Node& node = graph::node_of(var);
      require(node.role == graph::Node::Role::parameter && is_floating(var.dtype()),
              "an optimiser takes only floating parameters, but number {} is none", slots_.size());
      require(numbers_.emplace(&node, slots_.size()).second, "parameter number {} is listed twice",
              slots_.size());
      slots_.push_back(make_slot(var.spec(), node.run_context()));
    }
    // Bad options are reported now, and not after the first backward pass.
    Problem probe{.op = std::string(op_name), .options = options_};
    probe.inputs.resize(op.inputs.size(), Spec(Shape()));
    static_cast<void>(Plan(probe));
  }

  Objective& objective(const Var& loss) {
    if (!objective_ || objective_->loss() != loss) {
      objective_.emplace(loss, parameters);
      for (Slot& slot : slots_) slot.update = {};
      scalars_ = {};
    }
    return *objective_;
  }

  double step(const Var& loss) {
    const bool scales = objective(loss).needs_scaling();
    const double scale = scales ? counters.loss_scale : 1;
    const double value = objective_->compute(scale, exchange);
    require<Diverged>(std::isfinite(value), "the loss is {}", value);
    const bool overflowed = objective_->overflowed();
    require<Diverged>(!overflowed || scale > kSmallestScale,
                      "the gradients overflow f16 at any scale of the loss");
    objective_->advance_state();
    if (overflowed) {
      counters = {counters.steps, scale / 2, 0};
      return value;
    }

    ++counters.steps;
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      if (objective_->reaches(i)) update(i, objective_->gradient_scale());
    }
    if (scales && ++counters.clean_steps % kStepsToGrow == 0) {
      counters.loss_scale = std::min(2 * scale, kLargestScale);
    }
    return value;
  }

  Slot& slot_of(const Var& parameter) {
    const auto found = numbers_.find(&graph::node_of(parameter));
    require(found != numbers_.end(), "the optimiser was not given this parameter, of shape {}",
            parameter.shape());
    return slots_[found->second];
  }

  const Operator& op;
  const std::vector<Var> parameters;
  double rate;
  Counters counters;
  GradientExchange exchange;

 private:
  Slot make_slot(const Spec& parameter, const Context& context) const {
    const Spec spec(parameter.shape(), parameter.dtype() == DType::f64 ? DType::f64 : DType::f32,
                    parameter.layout().dense(), parameter.device());
    Slot slot{std::vector<Tensor>(op.outputs.size()), std::vector<Tensor>(op.inputs.size())};
    for (std::size_t i = 1; i < slot.outputs.size(); ++i) {
      slot.inputs[i + 1] = slot.outputs[i] = Tensor::zeros(spec, context);
    }
    return slot;
  }

  void update(std::size_t number, double scale) {
    Slot& slot = slots_[number];
    const Context& context = objective_->context();
    const Tensor& average = slot.outputs.back();
    slot.inputs[0] = slot.outputs[0] = parameters[number].mutable_storage();
    slot.inputs[1] = objective_->gradient(number);
    scalars_[average.dtype() == DType::f64 ? 1 : 0].give(
        std::span(slot.inputs).subspan(slot.outputs.size() + 1), average,
        {rate * slot.rate_factor, 1 / scale, static_cast<double>(counters.steps)}, context);
    slot.update.run(op.name, options_, slot.inputs, slot.outputs, context);
    // A gradient holds the whole arena, which a resize must be able to free.
    slot.inputs[1] = {};
  }

  std::any options_;
  std::vector<Slot> slots_;
  std::unordered_map<const graph::Node*, std::size_t> numbers_;
  /// In f32 and in f64.
  std::array<Scalars, 2> scalars_;
  std::optional<Objective> objective_;
};

Optimizer::Optimizer(std::unique_ptr<State> state) : state_(std::move(state)) {}
Optimizer::Optimizer(Optimizer&&) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&&) noexcept = default;
Optimizer::~Optimizer() = default;

Optimizer Optimizer::sgd(std::vector<Var> parameters, double rate, const SgdOptions& options) {
  return Optimizer(std::make_unique<State>("sgd_step", options, std::move(parameters), rate));
}

Optimizer Optimizer::adamw(std::vector<Var> parameters, double rate, const AdamWOptions& options) {
  return Optimizer(std::make_unique<State>("adamw_step", options, std::move(parameters), rate));
}

double Optimizer::step(const Var& loss) { return state_->step(loss); }
Program Optimizer::program(const Var& loss) { return state_->objective(loss).program(); }
double Optimizer::rate() const { return state_->rate; }

void Optimizer::set_rate(double rate) {
  require_magnitude("the learning rate", rate);
  state_->rate = rate;
}

void Optimizer::set_rate_factor(const std::vector<Var>& parameters, double factor) {
  require_magnitude("the rate's factor", factor);
  for (const Var& parameter : parameters) state_->slot_of(parameter);
  for (const Var& parameter : parameters) state_->slot_of(parameter).rate_factor = factor;
}

void Optimizer::set_exchange(GradientExchange exchange) { state_->exchange = std::move(exchange); }

const GradientExchange& Optimizer::exchange() const { return state_->exchange; }

std::string_view Optimizer::name() const {
  return state_->op.name.substr(0, state_->op.name.find('_'));
}
const std::vector<Var>& Optimizer::parameters() const { return state_->parameters; }
Optimizer::Counters Optimizer::counters() const { return state_->counters; }

void Optimizer::set_counters(const Counters& counters) {
  require(counters.steps >= 0 && counters.clean_steps >= 0,
          "the counts of steps are {} and {}, expected 0 or more", counters.steps,
          counters.clean_steps);
  require(counters.loss_scale >= kSmallestScale && counters.loss_scale <= kLargestScale,
          "the loss scale is {}, expected {} to {}", counters.loss_scale, kSmallestScale,
          kLargestScale);
  state_->counters = counters;
}

std::vector<Tensor> Optimizer::averages(const Var& parameter) const {
  const std::vector<Tensor>& outputs = state_->slot_of(parameter).outputs;
  return {outputs.begin() + 1, outputs.end()};
}

}  // namespace gradine
