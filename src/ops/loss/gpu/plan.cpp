#include "gpu/engines/map.h"
#include "ops/families.h"
#include "ops/loss/dice.h"
#include "ops/loss/gpu/kernels.h"
#include "ops/loss/settings.h"

namespace gradine::gpu {
namespace {

/// An input, after a step that reports a value of it outside 0 to 1.
template <class T>
Buffer checked_probabilities(Planner& plan, std::size_t position) {
  const Buffer given = plan.input(position);
  Buffer values = readable<T>(plan, given, Layout::ordered(memory_order(given)));
  const Fault bad_value =
      fault(plan, text(kBadProbability, plan.signature().op->input(position).name, "{}"));
  launch(plan, blocks_for(ceil_div(values.count(), kFloat4Size)), [=](const Run& run) {
    return CheckProbabilities<T>{reals<T>(run, values), values.count(), bad_value};
  });
  return values;
}

template <class T>
Focus<T> focus_of(const LossSettings& settings) {
  return {static_cast<T>(settings.gamma), static_cast<T>(settings.weights[0]),
          static_cast<T>(settings.weights[1])};
}

template <class T, Loss kLoss>
void plan_loss(Planner& plan) {
  const auto input = [&](std::size_t i) {
    return kLoss == Loss::binary_cross_entropy ? checked_probabilities<T>(plan, i) : plan.input(i);
  };
  const std::vector<Buffer> inputs{input(0), input(1)};
  const Buffer y = plan.output(0);
  const auto add = [&](const auto& term) {
    gpu::add_map_sum(plan, term, inputs, inputs[0], stretched_axes(y.shape(), inputs[0].shape()), y,
                     divisor_of(plan.signature()));
  };
  const LossSettings settings = settings_of(plan.signature());
  if constexpr (kLoss == Loss::focal) {
    add(FocalTerm<T>{{}, focus_of<T>(settings)});
  } else if constexpr (kLoss == Loss::mse) {
    add(SquaredError<T>{});
  } else {
    add(LossTerm<T>{{}, kLoss, static_cast<T>(settings.beta)});
  }
}

template <class T, Loss kLoss>
void plan_loss_slopes(Planner& plan) {
  const auto add = [&](const auto& slopes) {
    gpu::add_map(plan, slopes, {plan.input(0), plan.input(1), plan.input(2)},
                 {plan.output(0), plan.output(1)});
  };
  const LossSettings settings = settings_of(plan.signature());
  const auto divisor = static_cast<T>(divisor_of(plan.signature()));
  if constexpr (kLoss == Loss::focal) {
    add(FocalSlopes<T>{{}, focus_of<T>(settings), divisor});
  } else {
    add(LossSlopes<T>{{}, kLoss, static_cast<T>(settings.beta), divisor});
  }
}

template <class T>
void plan_dice_loss(Planner& plan) {
  const Buffer prediction = checked_probabilities<T>(plan, 0);
  dice::add_loss(plan, prediction, checked_probabilities<T>(plan, 1));
}

template <Loss kLoss>
void add_loss_entries(std::vector<Entry>& entries, std::string_view op) {
  entries.push_back({op, {"map", by_type(plan_loss<float, kLoss>, plan_loss<double, kLoss>)}});
  entries.push_back(
      {families::loss.find(text("{}_backward", op)).name,
       {"map", by_type(plan_loss_slopes<float, kLoss>, plan_loss_slopes<double, kLoss>)}});
}

}  // namespace

std::vector<Entry> loss_entries() {
  std::vector<Entry> entries;
  add_loss_entries<Loss::mse>(entries, "mse_loss");
  add_loss_entries<Loss::smooth_l1>(entries, "smooth_l1_loss");
  add_loss_entries<Loss::binary_cross_entropy>(entries, "binary_cross_entropy");
  add_loss_entries<Loss::with_logits>(entries, "binary_cross_entropy_with_logits");
  add_loss_entries<Loss::focal>(entries, "sigmoid_focal_loss");
  entries.push_back(
      {"dice_loss", {"sums", by_type(plan_dice_loss<float>, plan_dice_loss<double>)}});
  return entries;
}

}  // namespace gradine::gpu
