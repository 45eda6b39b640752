// Finds and loads the back end.
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "core/device.h"
#include "core/text.h"

namespace gradine::gpu {
namespace {

std::atomic<BackEnd*> loaded{nullptr};

std::string back_end_path() {
  const char* const given = secure_getenv("GRADINE_CUDA_BACK_END");
  if (given != nullptr && *given != '\0') return given;
  Dl_info core{};
  const std::string_view own = dladdr(&loaded, &core) != 0 ? core.dli_fname : "";
  return text("{}libgradine_cuda.so", own.substr(0, own.rfind('/') + 1));
}

BackEnd* load_back_end() {
  const std::string path = back_end_path();
  require<Unsupported>(has_back_end(), "cuda: there is no back end at {}; `make cuda` builds it",
                       path);
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const entry = library != nullptr ? dlsym(library, "gradine_cuda_back_end_1") : nullptr;
  if (entry == nullptr) fail<Unsupported>("cuda: the back end cannot be loaded: {}", dlerror());
  return reinterpret_cast<decltype(&gradine_cuda_back_end_1)>(entry)(GRADINE_VERSION);
}

}  // namespace

BackEnd& back_end() {
  // After a failure, the next call tries again.
  static BackEnd* const instance = loaded = load_back_end();
  return *instance;
}

bool has_back_end() { return access(back_end_path().c_str(), F_OK) == 0; }

BackEnd* loaded_back_end() { return loaded; }

}  // namespace gradine::gpu
