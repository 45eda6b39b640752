#include "platform/limits.h"

#include <sys/sysinfo.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <sstream>
#include <vector>

namespace gradine::platform {
namespace {

/// The folders of the process's control groups that `controller` may limit, and of all their
/// ancestors, in cgroups v1 and v2. A container may see only the root, which is then its own group.
std::vector<std::string> control_groups(const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream groups("/proc/self/cgroup");
  // A line is "4:cpu,cpuacct:/a/b" in v1, and "0::/a/b" in v2.
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    const bool is_v2 = controllers.empty();
    if (!is_v2 && (',' + controllers + ',').find(',' + controller + ',') == std::string::npos) {
      continue;
    }
    std::string folder = "/sys/fs/cgroup/" + (is_v2 ? "" : controller);
    std::istringstream parts(path);
    for (std::string part; std::getline(parts, part, '/');) folders.push_back(folder += part + '/');
  }
  return folders;
}

}  // namespace

std::int64_t memory_limit() {
  struct sysinfo machine{};
  sysinfo(&machine);
  auto limit = static_cast<std::int64_t>(machine.totalram + machine.totalswap) * machine.mem_unit;
  for (const std::string& group : control_groups("memory")) {
    for (const char* const file : {"memory.max", "memory.limit_in_bytes"}) {
      if (std::int64_t bytes = 0; std::ifstream(group + file) >> bytes) {
        limit = std::min(limit, bytes);
      }
    }
  }
  return limit;
}

// A group without one says "max" in v2, and -1 in v1.
int cpu_quota() {
  std::int64_t cores = std::numeric_limits<int>::max();
  for (const std::string& group : control_groups("cpu")) {
    std::int64_t quota = 0;
    std::int64_t period = 0;
    std::ifstream(group + "cpu.max") >> quota >> period;
    std::ifstream(group + "cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "cpu.cfs_period_us") >> period;
    if (quota > 0 && period > 0) cores = std::min(cores, (quota - 1) / period + 1);
  }
  return static_cast<int>(cores);
}

}  // namespace gradine::platform
