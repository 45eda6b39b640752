#include "runtime/choice.h"

#include "core/device.h"
#include "runtime/family.h"
#include "runtime/placement.h"
#include "runtime/planner.h"

namespace gradine {
namespace {

Support support_of(const Choice& choice, const Signature& signature) {
  const auto supports = choice.implementation->supports;
  return supports != nullptr ? supports(signature) : Support();
}

/// The implementation that follows any device's own, if the operator has a decomposition.
const Implementation* decomposed() {
  // Never destroyed, like the operators.
  static const auto* const implementation = new Implementation{
      "decomposed", [](Planner& plan) { plan.signature().op->decomposition(plan); }};
  return implementation;
}

std::vector<Choice> choices_for(const Signature& signature) {
  const Operator& op = *signature.op;
  const Device device = device_of(signature);
  std::vector<Choice> choices;
  const auto add = [&](const Implementation* implementation) {
    if (is_gpu(device)) {
      choices.push_back({implementation, usable_isas().front(), gpu::back_end(device).name()});
    } else {
      for (const Isa isa : usable_isas()) choices.push_back({implementation, isa, name_of(isa)});
    }
  };
  std::span<const Implementation> own = op.implementations;
  if (is_gpu(device))
    own = op.family != nullptr ? op.family->gpu_implementations(op.name, device) : own.first(0);
  for (const Implementation& implementation : own) add(&implementation);
  if (op.decomposition) add(decomposed());
  require<Unsupported>(!choices.empty() || !is_gpu(device), "{} does not run on {}", op.name,
                       device);
  return choices;
}

bool matches(const Choice& choice, std::string_view wanted) {
  const std::size_t colon = wanted.find(':');
  const std::string_view name = wanted.substr(0, colon);
  return (name.empty() || name == choice.implementation->name) &&
         (colon == std::string_view::npos || wanted.substr(colon + 1) == choice.target);
}

}  // namespace

std::string Choice::name() const {
  if (implementation == nullptr) return std::string(kReferenceName);
  return std::string(implementation->name).append(":").append(target);
}

Choice choose(const Signature& signature, std::string_view wanted) {
  const bool on_cpu = device_of(signature) == Device::cpu;
  if (wanted == kReferenceName && on_cpu) return {};
  const std::vector<Choice> choices = choices_for(signature);
  std::string_view reason;
  for (const Choice& choice : choices) {
    if (!matches(choice, wanted)) continue;
    reason = support_of(choice, signature).why_not;
    if (!reason.empty()) continue;
    const auto is_preferred = choice.implementation->is_preferred;
    if (wanted.starts_with(choice.implementation->name) || is_preferred == nullptr ||
        is_preferred(signature))
      return choice;
  }
  require<Unsupported>(reason.empty(), "{}: the implementation '{}' does not support this: {}",
                       signature.op->name, wanted, reason);
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const Choice& choice : choices) names.push_back(choice.name());
  if (on_cpu) names.emplace_back(kReferenceName);
  fail<Unsupported>("{}: there is no implementation '{}' here, only {}", signature.op->name, wanted,
                    join(names, ", "));
}

std::vector<Candidate> implementations(const Problem& problem, const Context& context) {
  const Signature signature = resolve(placed(problem, context), context.precision);
  std::vector<Candidate> candidates;
  for (const Choice& choice : choices_for(signature)) {
    candidates.push_back({choice.name(), std::string(support_of(choice, signature).why_not)});
  }
  if (device_of(signature) == Device::cpu) candidates.push_back({Choice().name(), {}});
  return candidates;
}

}  // namespace gradine
