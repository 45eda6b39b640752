#include "platform/library.h"

#include <dlfcn.h>
#include <gradine/error.h>
#include <unistd.h>

#include <cstdlib>

namespace gradine::platform {

std::string library_path(std::string_view file, const char* variable) {
#ifdef __linux__
  const char* const given = secure_getenv(variable);
#else
  const char* const given = issetugid() != 0 ? nullptr : std::getenv(variable);
#endif
  if (given != nullptr && *given != '\0') return given;
  Dl_info core{};
  const bool is_known = dladdr(reinterpret_cast<void*>(&library_path), &core) != 0;
  const std::string own = is_known ? core.dli_fname : "";
  return own.substr(0, own.rfind('/') + 1).append(file);
}

void* load_symbol(const std::string& path, const char* symbol, Symbols symbols) {
  void* const library =
      dlopen(path.c_str(), RTLD_NOW | (symbols == Symbols::global ? RTLD_GLOBAL : RTLD_LOCAL));
  void* const address = library != nullptr ? dlsym(library, symbol) : nullptr;
  if (address == nullptr) throw Unsupported(dlerror());
  return address;
}

}  // namespace gradine::platform
