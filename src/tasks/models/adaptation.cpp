#include "tasks/models/adaptation.h"

#include <gradine/operation.h>

#include <algorithm>
#include <unordered_set>

namespace gradine::tasks {

Makeup makeup_of(const Network& network) {
  constexpr std::size_t kRunningVariance = 4;
  Makeup makeup;
  std::unordered_set<const void*> seen;
  const std::vector<Var> outputs = network.trial_outputs();
  for (std::vector<Var> open = outputs; !open.empty();) {
    const Operation operation = operation_of(open.back());
    open.pop_back();
    if (!seen.insert(operation.id).second) continue;
    std::ranges::copy_if(operation.operands, std::back_inserter(open),
                         [](const Var& x) { return static_cast<bool>(x); });
    // Attention may be spelled out, with a softmax of [batch, heads, tokens, tokens].
    makeup.has_attention =
        makeup.has_attention || operation.op == "scaled_dot_product_attention" ||
        (operation.op == "softmax" && operation_of(outputs[0]).id != operation.id &&
         operation.operands[0].spec().rank() > 2);
    if (operation.op != "batch_norm" || !operation.operands[kRunningVariance]) continue;
    const Var& variance = operation.operands[kRunningVariance];
    makeup.has_batch_norm = true;
    makeup.has_statistics =
        makeup.has_statistics ||
        (operation_of(variance).op == "parameter" &&
         std::ranges::any_of(variance.read<float>(), [](float x) { return x != 1; }));
  }
  return makeup;
}

void strip_head(Network& network) {
  const std::vector<std::string> values = std::exchange(network.purpose, {}).features;
  std::vector<std::string> names;
  // The coarsest comes first, for a classifier to be put on.
  while (names.size() < values.size()) names.push_back(fmt::format("features{}", names.size()));
  network.keep_outputs({values.rbegin(), values.rend()}, names);
  io::store_task({{}, network.account.preprocessing()}, network.model.metadata);
  store_purpose(network.purpose, network.model.metadata);
  const io::ModelAccount backbone =
      io::account_of(network.model, {.layout = network.account.layout.value});
  network.account.output = backbone.output;
  network.account.head = {};
  network.account.classes = {};
}

std::set<std::string> state_but(const Network& network, const std::set<std::string>& names) {
  std::set<std::string> others;
  for (const auto& [name, var] : network.model.state()) {
    if (!names.contains(name) && is_floating(var.dtype())) others.insert(name);
  }
  return others;
}

std::string describe_rows(const std::string& layer, std::int64_t before,
                          const std::vector<std::int64_t>& known) {
  const std::int64_t kept = std::ssize(known) - std::ranges::count(known, -1);
  if (kept == before && kept == std::ssize(known))
    return fmt::format("keeps what it knows of all {} classes", kept);
  if (kept == 0)
    return fmt::format("{} had {} classes, and starts anew with {}", layer, before, known.size());
  return fmt::format("{} keeps {} of its {} classes, and gets {} new ones", layer, kept, before,
                     std::ssize(known) - kept);
}

}  // namespace gradine::tasks
