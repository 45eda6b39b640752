#include "ops/choice.h"

namespace gradine {
namespace {

std::string_view why_declined(const Choice& choice, const Signature& signature) {
  const auto declines = choice.implementation->declines;
  return declines != nullptr ? declines(signature) : std::string_view();
}

std::vector<Choice> choices_for(const Operator& op) {
  std::vector<Choice> choices;
  for (const Implementation& implementation : op.implementations) {
    for (const Isa isa : usable_isas()) choices.push_back({&implementation, isa});
  }
  return choices;
}

bool matches(const Choice& choice, std::string_view wanted) {
  const std::size_t colon = wanted.find(':');
  const std::string_view name = wanted.substr(0, colon);
  return (name.empty() || name == choice.implementation->name) &&
         (colon == std::string_view::npos || wanted.substr(colon + 1) == name_of(choice.isa));
}

}  // namespace

std::string Choice::name() const {
  if (implementation == nullptr) return std::string(kReferenceName);
  return std::string(implementation->name).append(":").append(name_of(isa));
}

Choice choose(const Signature& signature, std::string_view wanted) {
  if (wanted == kReferenceName) return {};
  const std::vector<Choice> choices = choices_for(*signature.op);
  std::string_view reason;
  for (const Choice& choice : choices) {
    if (!matches(choice, wanted)) continue;
    reason = why_declined(choice, signature);
    if (reason.empty()) return choice;
  }
  require<Unsupported>(reason.empty(), "{}: the implementation '{}' declines: {}",
                       signature.op->name, wanted, reason);
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const Choice& choice : choices) names.push_back(choice.name());
  fail<Unsupported>("{}: there is no implementation '{}' here, only {} and {}", signature.op->name,
                    wanted, join(names, ", "), kReferenceName);
}

std::vector<Candidate> implementations(const Problem& problem, const Context& context) {
  const Signature signature = resolve(problem, context.precision);
  std::vector<Candidate> candidates;
  for (const Choice& choice : choices_for(*signature.op)) {
    candidates.push_back({choice.name(), std::string(why_declined(choice, signature))});
  }
  candidates.push_back({Choice().name(), {}});
  return candidates;
}

}  // namespace gradine
