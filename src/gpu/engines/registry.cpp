#include "gpu/engines/registry.h"

#include <map>

namespace gradine::gpu {

std::span<const Entry> entries_for(std::string_view op) {
  // Never destroyed, like the operators.
  static const auto* const entries = [] {
    auto* const all = new std::map<std::string_view, std::vector<Entry>>;
#define GRADINE_FAMILY(family) \
  for (const Entry& entry : family##_entries()) (*all)[entry.op].push_back(entry);
#include "ops/families.def"
#undef GRADINE_FAMILY
    return all;
  }();
  const auto found = entries->find(op);
  if (found == entries->end()) return {};
  return found->second;
}

Entry as_on_cpu(std::string_view op) { return {op, find_operator(op).implementations.back()}; }

std::vector<Entry> for_each_of(const std::vector<Operator>& family,
                               const Implementation& implementation) {
  std::vector<Entry> entries;
  entries.reserve(family.size());
  for (const Operator& op : family) entries.push_back({op.name, implementation});
  return entries;
}

}  // namespace gradine::gpu
