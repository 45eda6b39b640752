// A back end of another version, of which the core may read nothing but that.
#include "core/back_end.h"

const gradine::gpu::Module* gradine_back_end_3() {
  static const gradine::gpu::Module module{"0.0.1", nullptr, nullptr};
  return &module;
}
