#include "runtime/family.h"

namespace gradine {

const std::vector<Operator>& Family::operators() const {
  std::call_once(operators_.is_made, [this] {
    auto* const all = new std::vector<Operator>(describe_());
    for (Operator& op : *all) op.family = this;
    operators_.value = all;
  });
  return *operators_.value;
}

const Operator* Family::own(std::string_view name) const {
  const auto found = std::ranges::find(operators(), name, &Operator::name);
  return found != operators().end() ? &*found : nullptr;
}

const Operator& Family::find(std::string_view name) const {
  if (const Operator* const op = own(name)) return *op;
  for (const Family* const other : uses_) {
    if (const Operator* const op = other->own(name)) return *op;
  }
  fail<Error>("the family of {} uses none that has {}; see families.def", operators().front().name,
              name);
}

Family::ByOperator Family::implementations_on(Device device) const {
  ByOperator all;
  for (auto& [op, implementation, library_name] : gpu_entries_()) {
    if (library_name != nullptr) implementation.name = library_name(device);
    if (!implementation.name.empty()) all[op].push_back(std::move(implementation));
  }
  return all;
}

std::span<const Implementation> Family::gpu_implementations(std::string_view op,
                                                            Device device) const {
  Lazy<ByOperator>& table = on_gpus_.at(static_cast<std::size_t>(device));
  std::call_once(table.is_made, [&] { table.value = new ByOperator(implementations_on(device)); });
  const auto found = table.value->find(op);
  if (found == table.value->end()) return {};
  return found->second;
}

}  // namespace gradine
