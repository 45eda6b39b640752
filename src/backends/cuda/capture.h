// CUDA graphs: ours, and those of the caller.
#pragma once

#include <cuda_runtime_api.h>

#include "core/back_end.h"

namespace gradine::gpu {

/// As `BackEnd::capture`.
std::unique_ptr<Graph> capture_graph(const std::function<void()>& enqueue);

/// Where work for `stream` goes: there, or into the graph that this thread is capturing.
cudaStream_t native(Stream stream);

/// Throws `Unsupported` within `capture_graph`.
void refuse_in_capture(const char* what);

/// While any thread captures a graph, calls that allocate outside a stream fail and spoil the
/// capture. Within the life of this object they are allowed on this thread.
class RelaxedCapture {
 public:
  RelaxedCapture();
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture();

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace gradine::gpu
