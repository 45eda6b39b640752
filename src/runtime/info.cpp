#include <gradine/info.h>

#include "core/device.h"
#include "core/parallel.h"
#include "platform/limits.h"
#include "platform/threads.h"
#include "runtime/isa.h"
#include "runtime/operator.h"

namespace gradine {

Info info() {
  Info result;
  result.version = GRADINE_VERSION;
  for (const Isa isa : usable_isas()) result.instruction_sets.emplace_back(name_of(isa));
  result.threads = thread_count({});
  result.openmp = platform::has_openmp();
  result.memory_bytes = platform::memory_limit();
  for (const Device device : kAllDevices) {
    if (!is_gpu(device) || gpu::has_back_end(device)) result.devices.emplace_back(name_of(device));
  }
  for (const Operator* const op : all_operators()) result.operators.emplace_back(op->name);
  return result;
}

}  // namespace gradine
