// What all calls into NVIDIA's libraries share.
#pragma once

#include <cuda_runtime_api.h>
#include <gradine/error.h>

#include <string>

namespace gradine::gpu {

inline void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  // The runtime would otherwise hand the same error to its next user, such as PyTorch.
  static_cast<void>(cudaGetLastError());
  const std::string message = std::string("cuda: ") + call + ": " + cudaGetErrorString(status);
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw Error(message);
}

inline int current_device() {
  int device = 0;
  check(cudaGetDevice(&device), "cudaGetDevice");
  return device;
}

}  // namespace gradine::gpu
