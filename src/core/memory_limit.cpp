#include "core/memory_limit.h"

#include <sys/sysinfo.h>

#include <atomic>
#include <fstream>

#include "core/text.h"

namespace gradine {

Index memory_limit() {
  struct sysinfo machine{};
  sysinfo(&machine);
  auto limit = static_cast<Index>(machine.totalram + machine.totalswap) * machine.mem_unit;
  // A line names a group, in one of two versions. Those above it limit it too.
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":memory:") == std::string::npos) continue;
    std::string folder = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (const auto part : split(std::string_view(line).substr(line.find(":/") + 1), '/')) {
      folder.append(part) += '/';
      std::ifstream file(folder + (unified ? "memory.max" : "memory.limit_in_bytes"));
      if (Index bytes = 0; file >> bytes) limit = std::min(limit, bytes);
    }
  }
  return limit;
}

Index memory_limit_for(double wanted) {
  static std::atomic<Index> last = 0;
  if (wanted > static_cast<double>(last)) last = memory_limit();
  return last;
}

}  // namespace gradine
