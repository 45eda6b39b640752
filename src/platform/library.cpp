#include "platform/library.h"

#include <dlfcn.h>
#include <gradine/error.h>
#include <link.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

namespace gradine::platform {
namespace {

/// One search of the loaded libraries.
struct PyTorchSearch {
  /// The loader's count of loads, at the last search that found nothing and at this one.
  unsigned long long searched_loads;
  unsigned long long loads = 0;
  bool found = false;

  /// Not 0 to end the search.
  static int visit(dl_phdr_info* library, std::size_t /*size*/, void* self) {
    PyTorchSearch& search = *static_cast<PyTorchSearch*>(self);
    search.loads = library->dlpi_adds;
    search.found = std::strstr(library->dlpi_name, "libtorch_cpu") != nullptr;
    return static_cast<int>(search.found || search.loads == search.searched_loads);
  }
};

std::atomic<bool> has_found_pytorch{false};
std::atomic<unsigned long long> searched_loads{0};

}  // namespace

std::string library_path(std::string_view file, const char* variable) {
  const char* const given = secure_getenv(variable);
  if (given != nullptr && *given != '\0') return given;
  Dl_info core{};
  const std::string own = dladdr(&searched_loads, &core) != 0 ? core.dli_fname : "";
  return own.substr(0, own.rfind('/') + 1).append(file);
}

void* load_symbol(const std::string& path, const char* symbol) {
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const address = library != nullptr ? dlsym(library, symbol) : nullptr;
  if (address == nullptr) throw Unsupported(dlerror());
  return address;
}

bool is_pytorch_loaded() {
  if (has_found_pytorch) return true;
  PyTorchSearch search{searched_loads};
  dl_iterate_phdr(&PyTorchSearch::visit, &search);
  if (search.found) return has_found_pytorch = true;
  searched_loads = search.loads;
  return false;
}

}  // namespace gradine::platform
