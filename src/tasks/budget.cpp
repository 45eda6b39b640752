#include "tasks/budget.h"

#include <fmt/format.h>
#include <gradine/error.h>
#include <gradine/info.h>
#include <gradine/tasks.h>

#include <algorithm>
#include <cmath>

#include "platform/limits.h"

namespace gradine::tasks {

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
  const double shared = static_cast<double>(info().memory_bytes) / processes;
  const double limit = std::min(shared, platform::address_space_limit());
  if (bytes <= limit) return;
  throw OutOfMemory(fmt::format("out of memory: {} needs at least {}, and {} {}{}", what,
                                as_size(bytes), limit < shared ? "ulimit allows" : "there are",
                                as_size(limit), processes > 1 ? " for each rank" : ""));
}

int threads_within_limit(int asked) {
  const double limit = platform::address_space_limit();
  const double most = 1 + std::floor(limit / 4 / platform::thread_stack_bytes());
  if (asked == 0) return info().threads <= most ? 0 : static_cast<int>(most);
  if (asked <= most) return asked;
  throw OutOfMemory(
      fmt::format("out of memory: --threads is {}, but the {} that ulimit allows have room for the "
                  "stacks of {}",
                  asked, as_size(limit), most));
}

}  // namespace gradine::tasks
