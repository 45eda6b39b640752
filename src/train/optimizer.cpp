#include <gradine/optimizer.h>

#include <cmath>
#include <unordered_map>

#include "core/index.h"
#include "train/gradient_norm.h"
#include "train/objective.h"
#include "train/slot.h"

namespace gradine {
namespace {

// The loss is scaled by the largest power of two at which no f16 gradient overflows.
constexpr double kSmallestScale = 0x1p-14;
constexpr double kLargestScale = 0x1p24;
constexpr Index kStepsToGrow = 1000;
/// PyTorch adds this to the norm that it clips by.
constexpr double kNormEpsilon = 1e-6;

}  // namespace

class Optimizer::State {
 public:
  State(std::string_view op_name, const std::any& rule, std::vector<Var> list, double first_rate)
      : op(find_operator(op_name)), parameters(std::move(list)), rate(first_rate) {
    require_magnitude("the learning rate", rate);
    require(!parameters.empty(), "an optimiser needs at least one parameter");
    for (const Var& var : parameters) {
      const graph::Node& node = graph::node_of(var);
      require(node.role == graph::Node::Role::parameter && is_floating(var.dtype()),
              "an optimiser takes only floating parameters, but number {} is none", slots.size());
      require(numbers_.emplace(&node, slots.size()).second, "parameter number {} is listed twice",
              slots.size());
      slots.emplace_back(var, op, rule);
    }
    // Bad options are reported now, and not after the first backward pass.
    Problem probe{.op = std::string(op_name), .options = rule};
    probe.inputs.resize(op.inputs.size(), Spec(Shape()));
    static_cast<void>(Plan(probe));
  }

  Objective& objective(const Var& loss) {
    if (!objective_ || objective_->loss() != loss) {
      objective_.emplace(loss, parameters);
      for (ParameterSlot& slot : slots) slot.forget_plans();
      scalars_ = {};
      sums_ = updates_ = averages_ = {};
      norm_ = {};
    }
    return *objective_;
  }

  double step(const Var& loss) {
    require(!trained, "step: the parameters hold their moving averages; call use_ema(false) first");
    const bool scales = objective(loss).needs_scaling();
    const double scale = scales ? counters.loss_scale : 1;
    const double value = objective_->compute(scale, exchange);
    require<Diverged>(std::isfinite(value), "the loss is {}", value);
    if (!objective_->has_finite_gradients()) {
      require<Diverged>(scales, "the loss is {}, but its gradients are not finite", value);
      require<Diverged>(scale > kSmallestScale,
                        "the gradients overflow f16 at any scale of the loss");
      objective_->advance_state();
      counters.loss_scale = scale / 2;
      counters.clean_steps = 0;
      return value;
    }

    const auto gradient = [&](std::size_t i) {
      return objective_->reaches(i) ? objective_->gradient(i) : Tensor();
    };
    const double factor = 1 / objective_->gradient_scale();
    objective_->advance_state();
    if (options.accumulation == 1 && counters.accumulated == 0) {
      update(gradient, factor, norm_of(gradient) * factor);
    } else {
      accumulate(gradient, factor);
    }
    if (scales && ++counters.clean_steps % kStepsToGrow == 0) {
      counters.loss_scale = std::min(2 * scale, kLargestScale);
    }
    return value;
  }

  ParameterSlot& slot_of(const Var& parameter) {
    const auto found = numbers_.find(&graph::node_of(parameter));
    require(found != numbers_.end(), "the optimiser was not given this parameter, of shape {}",
            parameter.shape());
    return slots[found->second];
  }

  /// Calls a setter for each of these parameters, or for none if one of them is a stranger.
  void set_for(const std::vector<Var>& group, void (ParameterSlot::*set)(double), double value) {
    for (const Var& parameter : group) slot_of(parameter);
    for (const Var& parameter : group) (slot_of(parameter).*set)(value);
  }

  const Operator& op;
  const std::vector<Var> parameters;
  std::vector<ParameterSlot> slots;
  double rate;
  StepOptions options;
  Counters counters;
  GradientExchange exchange;
  double last_norm = kUnmeasured;
  /// The parameters' own values, while they hold their moving averages.
  std::optional<std::vector<Tensor>> trained;

 private:
  static constexpr double kUnmeasured = std::numeric_limits<double>::quiet_NaN();

  bool clips() const { return std::isfinite(options.max_gradient_norm); }

  // In these three, `gradient(i)` is that of parameter `i`, or `Tensor()` if it has none.

  double norm_of(const auto& gradient) {
    return clips() ? norm_.of(slots.size(), gradient, objective_->context()) : kUnmeasured;
  }

  void accumulate(const auto& gradient, double factor) {
    sums_.run(objective_->context(), [&] {
      for (std::size_t i = 0; i < slots.size(); ++i) {
        const Tensor own = gradient(i);
        if (own) slots[i].accumulate(own, factor, scalars_, sums_);
      }
    });
    if (++counters.accumulated < options.accumulation) return;
    const auto sum = [&](std::size_t i) { return slots[i].gradient_sum(); };
    const double share = 1.0 / counters.accumulated;
    update(sum, share, norm_of(sum) * share);
    for (ParameterSlot& slot : slots) slot.clear_sum();
    counters.accumulated = 0;
  }

  /// `norm` is that of `factor` times the gradients.
  void update(const auto& gradient, double factor, double norm) {
    const Context& context = objective_->context();
    if (clips()) factor *= std::min(options.max_gradient_norm / (norm + kNormEpsilon), 1.0);
    last_norm = norm;
    ++counters.steps;
    updates_.run(context, [&] {
      for (std::size_t i = 0; i < slots.size(); ++i) {
        const Tensor own = gradient(i);
        own ? slots[i].update(own, factor, rate, counters.steps, scalars_, updates_)
            : slots[i].skip();
      }
    });
    if (options.ema_decay == 0) return;
    averages_.run(context, [&] {
      for (ParameterSlot& slot : slots) slot.update_ema(options.ema_decay, scalars_, averages_);
    });
  }

  std::unordered_map<const graph::Node*, std::size_t> numbers_;
  Scalars scalars_;
  CallBatch sums_;
  CallBatch updates_;
  CallBatch averages_;
  GradientNorm norm_;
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
  state_->set_for(parameters, &ParameterSlot::set_rate_factor, factor);
}

void Optimizer::set_weight_decay(const std::vector<Var>& parameters, double decay) {
  require_magnitude("the weight decay", decay);
  state_->set_for(parameters, &ParameterSlot::set_weight_decay, decay);
}

const StepOptions& Optimizer::options() const { return state_->options; }

void Optimizer::set_options(const StepOptions& options) {
  require(options.max_gradient_norm > 0, "max_gradient_norm is {}, expected more than 0",
          options.max_gradient_norm);
  require(options.accumulation >= 1, "accumulation is {}, expected 1 or more",
          options.accumulation);
  require(options.ema_decay >= 0 && options.ema_decay < 1,
          "ema_decay is {}, expected at least 0 and less than 1", options.ema_decay);
  state_->options = options;
  if (options.ema_decay == 0) std::ranges::for_each(state_->slots, &ParameterSlot::drop_ema);
}

double Optimizer::gradient_norm() const { return state_->last_norm; }

void Optimizer::use_ema(bool use) {
  if (use == uses_ema()) return;
  std::vector<ParameterSlot>& slots = state_->slots;
  if (!use) {
    for (std::size_t i = 0; i < slots.size(); ++i) {
      if (slots[i].holds_loaded()) slots[i].load((*state_->trained)[i]);
    }
    return state_->trained.reset();
  }
  require(options().ema_decay > 0, "use_ema: the optimiser keeps no averages; set its ema_decay");
  std::vector<Tensor> trained(slots.size());
  std::ranges::transform(slots, trained.begin(), &ParameterSlot::backup);
  state_->trained = std::move(trained);
  for (ParameterSlot& slot : slots) slot.load(slot.record().ema);
}

bool Optimizer::uses_ema() const { return state_->trained.has_value(); }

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
  require(counters.accumulated >= 0, "the count of accumulated steps is {}, expected 0 or more",
          counters.accumulated);
  require(counters.loss_scale >= kSmallestScale && counters.loss_scale <= kLargestScale,
          "the loss scale is {}, expected {} to {}", counters.loss_scale, kSmallestScale,
          kLargestScale);
  state_->counters = counters;
}

std::vector<Tensor> Optimizer::averages(const Var& parameter) const {
  return state_->slot_of(parameter).averages();
}

Optimizer::Record Optimizer::record(const Var& parameter) const {
  return state_->slot_of(parameter).record();
}

void Optimizer::set_record(const Var& parameter, const Record& record) {
  state_->slot_of(parameter).set_record(record);
}

}  // namespace gradine
