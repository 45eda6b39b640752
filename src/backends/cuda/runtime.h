// What all calls into NVIDIA's libraries share.
#pragma once

#include <cuda_runtime_api.h>
#include <gradine/error.h>

#include "core/back_end.h"

namespace gradine::gpu {

inline void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  // The runtime would otherwise hand the same error to its next user, such as PyTorch.
  static_cast<void>(cudaGetLastError());
  const std::string message = std::string("cuda: ") + call + ": " + cudaGetErrorString(status);
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw Error(message);
}

inline cudaStream_t native(Stream stream) { return static_cast<cudaStream_t>(stream); }

inline int current_device() {
  int device = 0;
  check(cudaGetDevice(&device), "cudaGetDevice");
  return device;
}

/// While any thread captures a CUDA graph, calls that allocate outside a stream fail and spoil the
/// capture. Within the life of this object they are allowed on this thread.
class RelaxedCapture {
 public:
  RelaxedCapture() { check(cudaThreadExchangeStreamCaptureMode(&mode_), "relaxing the capture"); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { static_cast<void>(cudaThreadExchangeStreamCaptureMode(&mode_)); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace gradine::gpu
