#include "runtime/choice.h"

#include "core/device.h"
#include "runtime/placement.h"
#include "runtime/registry.h"

namespace gradine {
namespace {

std::string_view why_declined(const Choice& choice, const Signature& signature) {
  const auto declines = choice.implementation->declines;
  return declines != nullptr ? declines(signature) : std::string_view();
}

std::vector<Choice> choices_for(const Signature& signature) {
  std::vector<Choice> choices;
  if (const Device device = device_of(signature); is_gpu(device)) {
    for (const Implementation& each : gpu::implementations_of(signature.op->name, device)) {
      choices.push_back({&each, usable_isas().front(), gpu::back_end(device).name()});
    }
    require<Unsupported>(!choices.empty(), "{} does not run on {}", signature.op->name, device);
    return choices;
  }
  for (const Implementation& implementation : signature.op->implementations) {
    for (const Isa isa : usable_isas()) choices.push_back({&implementation, isa, name_of(isa)});
  }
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
    reason = why_declined(choice, signature);
    if (!reason.empty()) continue;
    const auto pays = choice.implementation->pays;
    if (wanted.starts_with(choice.implementation->name) || pays == nullptr || pays(signature))
      return choice;
  }
  require<Unsupported>(reason.empty(), "{}: the implementation '{}' declines: {}",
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
    candidates.push_back({choice.name(), std::string(why_declined(choice, signature))});
  }
  if (device_of(signature) == Device::cpu) candidates.push_back({Choice().name(), {}});
  return candidates;
}

}  // namespace gradine
