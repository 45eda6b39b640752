#include "core/device.h"

#include <filesystem>

#include "core/names.h"
#include "core/one_per_device.h"
#include "platform/library.h"

namespace gradine::gpu {
namespace {

std::string back_end_path(Device device) {
  const KnownBackEnd& known = known_back_end(device);
  return platform::library_path(text("lib{}.so", known.library), known.file_variable);
}

const Module& load_module(Device device) {
  const std::string_view name = name_of(device);
  const std::string path = back_end_path(device);
  require<Unsupported>(has_back_end(device),
                       "{0}: there is no back end at {1}; `make {0}` builds it", name, path);
  void* entry = nullptr;
  try {
    entry = platform::load_symbol(path, "gradine_back_end_3");
  } catch (const Unsupported& error) {
    fail<Unsupported>("{}: the back end cannot be loaded: {}", name, error.what());
  }
  const Module& module = *reinterpret_cast<decltype(&gradine_back_end_3)>(entry)();
  require<Unsupported>(std::string_view(module.version) == GRADINE_VERSION,
                       "{}: the back end is of version {}, but the library is of {}", name,
                       module.version, GRADINE_VERSION);
  return module;
}

struct LoadedModule {
  explicit LoadedModule(Device device) : module(load_module(device)) {}

  const Module& module;
};

struct LoadedBackEnd {
  explicit LoadedBackEnd(Device device) : opened(module_of(device).open()) {}

  BackEnd& opened;
};

}  // namespace

const Module& module_of(Device device) { return OnePerDevice<LoadedModule>::get(device).module; }

BackEnd& back_end(Device device) { return OnePerDevice<LoadedBackEnd>::get(device).opened; }

bool has_back_end(Device device) {
  std::error_code unreadable;
  return std::filesystem::exists(back_end_path(device), unreadable);
}

BackEnd* loaded_back_end(Device device) {
  const LoadedBackEnd* const loaded = OnePerDevice<LoadedBackEnd>::find(device);
  return loaded != nullptr ? &loaded->opened : nullptr;
}

const void* find_kernel(Device device, const char* type, std::size_t size) {
  const void* const kernel = module_of(device).find_kernel(type, size);
  require<Unsupported>(kernel != nullptr,
                       "{}: the back end is of another build, and lacks the kernel {}", device,
                       type);
  return kernel;
}

}  // namespace gradine::gpu
