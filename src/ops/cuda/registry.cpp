#include "ops/cuda/registry.h"

namespace gradine::gpu {

std::span<const Entry> entries_for(std::string_view op) {
  // Never destroyed, like the operators.
  static const auto* const entries = [] {
    auto* const all = new std::vector<Entry>;
#define GRADINE_FAMILY(family) std::ranges::move(family##_entries(), std::back_inserter(*all));
#include "ops/families.def"
#undef GRADINE_FAMILY
    std::ranges::stable_sort(*all, {}, &Entry::op);
    return all;
  }();
  const auto found = std::ranges::equal_range(*entries, op, {}, &Entry::op);
  require<Unsupported>(!found.empty(), "{} does not run on cuda", op);
  return {found.begin(), found.end()};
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
