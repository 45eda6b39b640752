// The library's entry point, and the one runtime of a process.
#include "backends/opencl/runtime.h"
#include "backends/opencl_functions.h"

namespace gradine::gpu {
namespace {

std::mutex opening;
OpenclRuntime* opened = nullptr;

OpenclRuntime& runtime() {
  const std::lock_guard lock(opening);
  if (opened == nullptr) opened = OpenclRuntime::on_device(OpenclDevice::chosen({}));
  return *opened;
}

void open_with(const std::function<OpenclRuntime*()>& open) {
  const std::lock_guard lock(opening);
  if (opened != nullptr)
    raise<InvalidArgument>("a device is in use already: {}", opened->describe());
  opened = open();
}

constexpr OpenclFunctions kFunctions{
    .devices =
        [] {
          std::vector<std::string> lines;
          for (const OpenclDevice& each : OpenclDevice::all()) lines.push_back(each.describe());
          return lines;
        },
    .use_device =
        [](int number) {
          open_with([&] { return OpenclRuntime::on_device(OpenclDevice::chosen(number)); });
        },
    .use_queue =
        [](Stream queue) {
          open_with([&] { return OpenclRuntime::on_queue(static_cast<cl_command_queue>(queue)); });
        },
    .default_queue = []() -> Stream { return runtime().default_queue(); }};

constexpr Module kModule{
    .version = GRADINE_VERSION,
    .open = []() -> BackEnd& { return runtime(); },
    .find_kernel = [](const char* type,
                      std::size_t size) { return runtime().find_kernel(type, size); },
    .own_functions = &kFunctions};

}  // namespace
}  // namespace gradine::gpu

const gradine::gpu::Module* gradine_back_end_3() { return &gradine::gpu::kModule; }
