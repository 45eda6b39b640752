#include "ops/families.h"

namespace gradine::gpu {

std::vector<Entry> for_each_of(const std::vector<Operator>& family,
                               const Implementation& implementation) {
  std::vector<Entry> entries;
  entries.reserve(family.size());
  for (const Operator& op : family) entries.push_back({op.name, implementation});
  return entries;
}

}  // namespace gradine::gpu
