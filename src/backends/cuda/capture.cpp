#include "backends/cuda/capture.h"

#include "backends/cuda/runtime.h"

namespace gradine::gpu {
namespace {

/// The default stream cannot be captured, so each capture takes a stream of its own.
thread_local cudaStream_t captured_stream = nullptr;

template <class Handle>
using Destroyed = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

class CudaGraph final : public Graph {
 public:
  explicit CudaGraph(cudaGraph_t graph) {
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, graph, 0), "cudaGraphInstantiate");
    executable_.reset(executable);
  }

  bool replay(Stream stream) override {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    check(cudaStreamIsCapturing(native(stream), &status), "cudaStreamIsCapturing");
    if (status != cudaStreamCaptureStatusNone) return false;
    check(cudaGraphLaunch(executable_.get(), native(stream)), "cudaGraphLaunch");
    return true;
  }

 private:
  Destroyed<cudaGraphExec_t> executable_{nullptr, cudaGraphExecDestroy};
};

}  // namespace

std::unique_ptr<Graph> capture_graph(const std::function<void()>& enqueue) {
  const RelaxedCapture relaxed;
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  const Destroyed<cudaStream_t> own_stream(stream, cudaStreamDestroy);
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "cudaStreamBeginCapture");

  captured_stream = stream;
  std::exception_ptr failure;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();
  }
  captured_stream = nullptr;

  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream, &graph);
  const Destroyed<cudaGraph_t> own_graph(graph, cudaGraphDestroy);
  check(status, "cudaStreamEndCapture");
  if (failure) std::rethrow_exception(failure);
  return std::make_unique<CudaGraph>(graph);
}

cudaStream_t native(Stream stream) {
  return captured_stream != nullptr ? captured_stream : static_cast<cudaStream_t>(stream);
}

void refuse_in_capture(const char* what) {
  if (captured_stream != nullptr) throw Unsupported(std::string("cuda: a graph cannot ") + what);
}

RelaxedCapture::RelaxedCapture() {
  check(cudaThreadExchangeStreamCaptureMode(&mode_), "cudaThreadExchangeStreamCaptureMode");
}

RelaxedCapture::~RelaxedCapture() {
  static_cast<void>(cudaThreadExchangeStreamCaptureMode(&mode_));
}

}  // namespace gradine::gpu
