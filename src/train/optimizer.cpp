#include <gradine/optimizer.h>

#include <cmath>

#include "core/device.h"
#include "core/index.h"
#include "train/objective.h"

namespace gradine {
namespace {

/// Finds the largest power of two by which the loss can be scaled without overflow in f16.
class LossScale {
 public:
  double value() const { return value_; }

  void after_overflow() {
    require<Diverged>(value_ > kSmallest, "the gradients overflow f16 at any scale of the loss");
    value_ /= 2;
    clean_steps_ = 0;
  }

  void after_clean_step() {
    if (++clean_steps_ % kStepsToGrow == 0) value_ = std::min(2 * value_, kLargest);
  }

 private:
  static constexpr double kSmallest = 0x1p-14;
  static constexpr double kLargest = 0x1p24;
  static constexpr Index kStepsToGrow = 1000;

  double value_ = 0x1p14;
  Index clean_steps_ = 0;
};

/// What an optimiser keeps for one parameter.
struct Slot {
  std::vector<Tensor> averages;
  CachedPlan update;
};

}  // namespace

class Optimizer::State {
 public:
  State(std::string_view op, std::any options, std::vector<Var> parameters, double first_rate)
      : op_(find_operator(op)), options_(std::move(options)), parameters_(std::move(parameters)) {
    set_rate(first_rate);
    require(!parameters_.empty(), "an optimiser needs at least one parameter");
    for (const Var& var : parameters_) {
      require(graph::node_of(var).role == graph::Node::Role::parameter && is_floating(var.dtype()),
              "an optimiser takes only floating parameters, but number {} is none", slots_.size());
      require(std::ranges::count(parameters_, var) == 1, "parameter number {} is listed twice",
              slots_.size());
      slots_.push_back(make_slot(var.spec(), graph::node_of(var).run_context()));
    }
    // Bad options are reported now, and not after the first backward pass.
    Problem probe{.op = std::string(op), .options = options_};
    probe.inputs.resize(op_.inputs.size(), Spec(Shape()));
    static_cast<void>(Plan(probe));
  }

  double step(const Var& loss) {
    if (!objective_ || objective_->loss() != loss) {
      objective_ = Objective(loss, parameters_);
      for (Slot& slot : slots_) slot.update = {};
    }
    const double value = moved_to(Device::cpu, loss.storage(), objective_->context()).values()[0];
    require<Diverged>(std::isfinite(value), "the loss is {}", value);

    const auto gradients = objective_->gradients(loss_scale());
    if (!gradients) scale_.after_overflow();
    objective_->advance_state();
    if (!gradients) return value;

    ++steps;
    std::vector<Tensor> scalars;
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      // Neighbours share their scalars, so that a GPU mostly gets them once a step.
      const Tensor& like = slots_[i].averages.front();
      const Spec scalar({}, like.dtype(), {}, like.device());
      if (scalars.empty() || scalars.front().spec() != scalar) scalars = make_scalars(scalar);
      update(parameters_[i].mutable_storage(), (*gradients)[i], scalars, slots_[i]);
    }
    if (objective_->needs_scaling()) scale_.after_clean_step();
    return value;
  }

  void set_rate(double value) {
    require(value >= 0 && std::isfinite(value),
            "the learning rate is {}, expected a finite 0 or more", value);
    rate = value;
  }

  double loss_scale() const {
    return objective_ && objective_->needs_scaling() ? scale_.value() : 1;
  }

  double rate = 0;
  Index steps = 0;

 private:
  Slot make_slot(const Spec& parameter, const Context& context) const {
    const Spec spec(parameter.shape(), parameter.dtype() == DType::f64 ? DType::f64 : DType::f32,
                    parameter.layout().dense(), parameter.device());
    Slot slot;
    while (slot.averages.size() + 1 < op_.outputs.size()) {
      slot.averages.push_back(Tensor::zeros(spec, context));
    }
    return slot;
  }

  /// The rate, the gradient's scale and the step's number, as far as the operator takes them.
  std::vector<Tensor> make_scalars(const Spec& spec) const {
    const std::array values{rate, 1 / loss_scale(), static_cast<double>(steps)};
    std::vector<Tensor> scalars(op_.inputs.size() - op_.outputs.size() - 1);
    for (std::size_t i = 0; i < scalars.size(); ++i) {
      scalars[i] = Tensor::from_values(spec, {values[i]}, objective_->context());
    }
    return scalars;
  }

  void update(const Tensor& w, const Tensor& dw, const std::vector<Tensor>& scalars,
              Slot& slot) const {
    std::vector<Tensor> inputs{w, dw};
    std::vector<Tensor> outputs{w};
    inputs.insert(inputs.end(), slot.averages.begin(), slot.averages.end());
    inputs.insert(inputs.end(), scalars.begin(), scalars.end());
    outputs.insert(outputs.end(), slot.averages.begin(), slot.averages.end());
    slot.update.run(op_.name, options_, inputs, outputs, objective_->context());
  }

  const Operator& op_;
  std::any options_;
  std::vector<Var> parameters_;
  std::vector<Slot> slots_;
  std::optional<Objective> objective_;
  LossScale scale_;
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
double Optimizer::rate() const { return state_->rate; }
void Optimizer::set_rate(double rate) { state_->set_rate(rate); }
Index Optimizer::steps() const { return state_->steps; }
double Optimizer::loss_scale() const { return state_->loss_scale(); }

}  // namespace gradine
