// The public functions that name OpenCL. They are part of the core, and load the back end.
#include <gradine/opencl.h>

#include "backends/opencl_functions.h"
#include "core/device.h"

namespace gradine {
namespace {

const gpu::OpenclFunctions& opencl_functions() {
  return *static_cast<const gpu::OpenclFunctions*>(gpu::module_of(Device::opencl).own_functions);
}

}  // namespace

std::vector<std::string> opencl::devices() { return opencl_functions().devices(); }

void opencl::use_device(int number) { opencl_functions().use_device(number); }

// After either of these the caller may wrap memory of its own, which only an open back end borrows.
void opencl::use_queue(void* queue) {
  opencl_functions().use_queue(queue);
  gpu::back_end(Device::opencl);
}

void* opencl::default_queue() {
  gpu::back_end(Device::opencl);
  return opencl_functions().default_queue();
}

std::string opencl::describe() { return gpu::back_end(Device::opencl).describe(); }

void opencl::synchronize(const Context& context) {
  gpu::synchronize(Device::opencl, context.stream);
}

}  // namespace gradine
