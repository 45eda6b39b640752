// The back ends that the core can load: one for each kind of GPU in `Device`.
#pragma once

#include <gradine/context.h>

#include <array>

namespace gradine::gpu {

struct KnownBackEnd {
  Device device;
  /// The device's name, and the `make` target that builds its back end.
  const char* name;
  /// The library, which lies beside the core's, without the system's prefix and extension.
  const char* library;
  /// The environment variable that names another file.
  const char* file_variable;
  /// The environment variable that chooses among several GPUs.
  const char* selection_variable;
};

/// In the order of `Device`. The first is also called "gpu".
inline constexpr std::array kKnownBackEnds{
    KnownBackEnd{Device::cuda, "cuda", "gradine_cuda", "GRADINE_CUDA_BACK_END",
                 "CUDA_VISIBLE_DEVICES"},
    KnownBackEnd{Device::opencl, "opencl", "gradine_opencl", "GRADINE_OPENCL_BACK_END",
                 "GRADINE_OPENCL_DEVICE"},
};

}  // namespace gradine::gpu
