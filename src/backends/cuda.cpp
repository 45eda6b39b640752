// The public functions that name CUDA. They are part of the core, and load the back end.
#include <gradine/cuda.h>

#include "core/device.h"

namespace gradine {

void cuda::synchronize(const Context& context) { gpu::synchronize(Device::cuda, context.stream); }

std::string cuda::describe() { return gpu::back_end(Device::cuda).describe(); }

}  // namespace gradine
