#include <gradine/standard_library.h>

bool gradine::must_be_built_with_your_standard_library::GRADINE_STANDARD_LIBRARY() noexcept {
  return true;
}
