#include "train/objective.h"

#include <gradine/ops/layout.h>

#include <cmath>

#include "core/random.h"
#include "graph/evaluate.h"
#include "graph/grad.h"
#include "train/step_graph.h"

namespace gradine {

Objective::Objective(const Var& loss, const std::vector<Var>& parameters)
    : loss_(loss), parameter_count_(parameters.size()) {
  require(loss.spec().count() == 1, "step: the loss has shape {}, expected one element",
          loss.shape());
  const Scope scope(context());
  if (needs_scaling()) {
    scale_ = input(loss.shape());
    inverse_scale_ = input({});
    unscale_.resize(parameter_count_);
  }
  const graph::StepGraph step(loss);
  graph::Gradients gradients = graph::differentiate(step.loss, parameters, scale_);
  reached_ = std::move(gradients.reached);
  require(std::ranges::count(reached_, true) > 0,
          "step: the loss depends on none of the optimiser's parameters");
  std::vector<Var> outputs{step.loss};
  for (const Var& gradient : gradients.values) {
    // Unscaled, an f16 gradient would underflow after all.
    const bool widens = needs_scaling() && gradient.dtype() == DType::f16;
    outputs.push_back(widens ? cast(gradient, DType::f32) : gradient);
  }
  for (const auto& [state, next] : step.advances) {
    advances_.push_back({state});
    outputs.push_back(next);
  }
  generators_ = step.generators;
  program_.emplace(std::move(outputs));
}

double Objective::compute(double scale, const GradientExchange& exchange) {
  const bool unscales = needs_scaling() && exchange.ready;
  if (needs_scaling()) scale_.write<float>()[0] = static_cast<float>(scale);
  if (unscales) inverse_scale_.write<float>()[0] = static_cast<float>(1 / scale);
  gradient_scale_ = unscales ? 1 : scale;
  worker_ = exchange.worker;
  toggle_seeds();
  const auto hand_over = [&](std::size_t output) {
    if (output < 1 || output > parameter_count_) return;
    if (needs_scaling()) unscale(output - 1);
    exchange.ready(output - 1, gradient(output - 1));
  };
  try {
    // Only a program that calls nothing back can be replayed as a graph.
    exchange.ready ? program_->run(hand_over) : program_->run();
  } catch (...) {
    toggle_seeds();
    throw;
  }
  toggle_seeds();
  if (!exchange.finish) return measure(true);
  const double loss = exchange.finish(measure(false));
  measure(true);
  return loss;
}

double Objective::measure(bool with_gradients) {
  const Device device = gradient(0).device();
  if (!numbers_) {
    sums_ = Tensor::zeros(Spec({std::ssize(reached_)}, DType::f32, {}, device), context());
    numbers_ = Tensor::zeros(Spec({2}, DType::f64, {}, device), context());
    sum_gradients_.resize(parameter_count_);
  }
  const auto element = [&](const Tensor& of, std::size_t i, const Shape& shape = {}) {
    void* const place = static_cast<std::byte*>(of.mutable_data()) + i * size_of(of.dtype());
    return std::array{Tensor::wrap(place, Spec(shape, of.dtype(), {}, device))};
  };
  if (with_gradients) {
    sum_calls_.run(context(), [&] {
      for (std::size_t i = 0; i < parameter_count_; ++i) {
        sum_calls_.add(sum_gradients_[i], "sum", {}, std::array{gradient(i)}, element(sums_, i));
      }
    });
    add_sums_.run("sum", {}, {&sums_, 1}, element(numbers_, 1), context());
  }
  // Both numbers come in one transfer, so that a GPU is waited for once.
  const Tensor loss = program_->output(0);
  copy_loss_.run("reorder", {}, {&loss, 1}, element(numbers_, 0, loss.shape()), context());
  std::array<double, 2> numbers{};
  read_numbers_.run("reorder", {}, {&numbers_, 1}, std::array{Tensor::wrap(numbers.data(), {2})},
                    context());
  has_finite_gradients_ = std::isfinite(numbers[1]);
  return numbers[0];
}

void Objective::advance_state() {
  advance_calls_.run(context(), [&] {
    for (std::size_t output = 1 + parameter_count_; Advance & advance : advances_) {
      const std::array state{advance.state.mutable_storage()};
      advance_calls_.add(advance.copy, "reorder", {}, std::array{program_->output(output++)},
                         state);
    }
  });
  // The next states carry the seeds that the program ran on.
  toggle_seeds();
}

void Objective::unscale(std::size_t parameter) {
  const std::array operands{gradient(parameter), graph::current_value(inverse_scale_)};
  unscale_[parameter].run("mul", {}, operands, {operands.data(), 1}, context());
}

void Objective::toggle_seeds() const {
  if (worker_ == 0) return;
  for (const Var& state : generators_)
    state.write<Index>()[0] ^= static_cast<Index>(scramble(worker_));
}

}  // namespace gradine
