#include "core/back_ends.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

#include "core/names.h"
#include "core/one_per_device.h"

namespace gradine::gpu {
namespace {

std::string back_end_path(Device device) {
  const KnownBackEnd& known = known_back_end(device);
  const char* const given = secure_getenv(known.file_variable);
  if (given != nullptr && *given != '\0') return given;
  Dl_info core{};
  const std::string_view own = dladdr(&known, &core) != 0 ? core.dli_fname : "";
  return text("{}lib{}.so", own.substr(0, own.rfind('/') + 1), known.library);
}

const Module& load_module(Device device) {
  const std::string_view name = name_of(device);
  const std::string path = back_end_path(device);
  require<Unsupported>(has_back_end(device),
                       "{0}: there is no back end at {1}; `make {0}` builds it", name, path);
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const entry = library != nullptr ? dlsym(library, "gradine_back_end_2") : nullptr;
  if (entry == nullptr) fail<Unsupported>("{}: the back end cannot be loaded: {}", name, dlerror());
  const Module& module = *reinterpret_cast<decltype(&gradine_back_end_2)>(entry)();
  require<Unsupported>(std::string_view(module.version) == GRADINE_VERSION,
                       "{}: the back end is of version {}, but the library is of {}", name,
                       module.version, GRADINE_VERSION);
  return module;
}

struct LoadedBackEnd {
  explicit LoadedBackEnd(Device device) : module(load_module(device)), opened(module.open()) {}

  const Module& module;
  BackEnd& opened;
};

}  // namespace

BackEnd& back_end(Device device) { return OnePerDevice<LoadedBackEnd>::get(device).opened; }

bool has_back_end(Device device) { return access(back_end_path(device).c_str(), F_OK) == 0; }

BackEnd* loaded_back_end(Device device) {
  const LoadedBackEnd* const loaded = OnePerDevice<LoadedBackEnd>::find(device);
  return loaded != nullptr ? &loaded->opened : nullptr;
}

const void* find_kernel(Device device, std::string_view type, std::size_t size) {
  for (const KernelEntry& entry : OnePerDevice<LoadedBackEnd>::get(device).module.kernels) {
    if (entry.type == type && entry.size == size) return entry.function;
  }
  fail<Unsupported>("{}: the back end is of another build, and lacks the kernel {}", device, type);
}

}  // namespace gradine::gpu
