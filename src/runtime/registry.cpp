#include "runtime/registry.h"

#include <map>

#include "core/one_per_device.h"

namespace gradine::gpu {
namespace {

struct ImplementationTable {
  explicit ImplementationTable(Device device) {
    for (const Family& family : kRegistry.families) {
      for (Entry& entry : family.gpu_entries()) {
        if (entry.library_name != nullptr) entry.implementation.name = entry.library_name(device);
        by_operator[entry.op].push_back(std::move(entry.implementation));
      }
    }
  }

  std::map<std::string_view, std::vector<Implementation>> by_operator;
};

}  // namespace

std::span<const Implementation> implementations_of(std::string_view op, Device device) {
  const auto& table = OnePerDevice<ImplementationTable>::get(device).by_operator;
  const auto found = table.find(op);
  if (found == table.end()) return {};
  return found->second;
}

}  // namespace gradine::gpu
