#include "platform/library.h"

#include <link.h>

#include <atomic>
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

bool is_pytorch_loaded() {
  if (has_found_pytorch) return true;
  PyTorchSearch search{searched_loads};
  dl_iterate_phdr(&PyTorchSearch::visit, &search);
  if (search.found) return has_found_pytorch = true;
  searched_loads = search.loads;
  return false;
}

}  // namespace gradine::platform
