#include "budget.h"

#include <fmt/format.h>
#include <gradine/error.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "output.h"

namespace gradine::cli {
namespace {

struct Limit {
  double bytes;
  const char* source;
};

/// Those of the process's control groups and of all above them, in both versions of their files.
void add_group_limits(std::vector<Limit>& limits) {
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":memory:") == std::string::npos) continue;
    std::filesystem::path folder = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (const auto& part : std::filesystem::path(line.substr(line.find(":/") + 1))) {
      folder /= part.relative_path();
      std::ifstream file(folder / (unified ? "memory.max" : "memory.limit_in_bytes"));
      if (double bytes = 0; file >> bytes) limits.push_back({bytes, "its control group allows"});
    }
  }
}

Limit memory_limit(int processes) {
  std::vector<Limit> limits;
  struct sysinfo machine{};
  sysinfo(&machine);
  limits.push_back({static_cast<double>(machine.totalram + machine.totalswap) * machine.mem_unit,
                    "the machine has"});
  add_group_limits(limits);
  for (Limit& shared : limits) shared.bytes /= processes;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit own{}; getrlimit(resource, &own) == 0) {
      limits.push_back({static_cast<double>(own.rlim_cur), "ulimit allows"});
    }
  }
  return std::ranges::min(limits, {}, &Limit::bytes);
}

}  // namespace

double bytes_of(const std::vector<Var>& vars) {
  double bytes = 0;
  for (const Var& var : vars) bytes += static_cast<double>(var.spec().size_bytes());
  return bytes;
}

double bytes_of(const nn::Layer& model) {
  double bytes = 0;
  for (const nn::NamedVar& entry : model.state()) bytes += bytes_of({entry.var});
  return bytes;
}

void require_memory(double bytes, const std::string& what, int processes) {
  const Limit limit = memory_limit(processes);
  if (bytes <= limit.bytes) return;
  throw OutOfMemory(fmt::format("out of memory: {} needs at least {}, and {} {}{}", what,
                                as_size(bytes), limit.source, as_size(limit.bytes),
                                processes > 1 ? " for each rank" : ""));
}

}  // namespace gradine::cli
