#include "platform/limits.h"

#include <algorithm>
#include <atomic>

#include "platform/cores.h"

namespace gradine::platform {

std::int64_t memory_limit_for(double wanted) {
  static std::atomic<std::int64_t> cached = 0;
  if (wanted > static_cast<double>(cached)) cached = memory_limit();
  return cached;
}

int core_limit() {
  static const int quota = cpu_quota();
  return std::clamp(allowed_cores(), 1, quota);
}

}  // namespace gradine::platform
