#include "ops/families.h"

namespace gradine::gpu {

Entry as_on_cpu(std::string_view op) { return {op, find_operator(op).implementations.back()}; }

std::vector<Entry> for_each_of(const std::vector<Operator>& family,
                               const Implementation& implementation) {
  std::vector<Entry> entries;
  entries.reserve(family.size());
  for (const Operator& op : family) entries.push_back({op.name, implementation});
  return entries;
}

}  // namespace gradine::gpu
