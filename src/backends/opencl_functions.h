#pragma once

#include "core/back_end.h"

namespace gradine::gpu {

/// The OpenCL back end's `Module::own_functions`. <gradine/opencl.h> has their contracts.
struct OpenclFunctions {
  std::vector<std::string> (*devices)();
  void (*use_device)(int number);
  void (*use_queue)(Stream queue);
  Stream (*default_queue)();
};

}  // namespace gradine::gpu
