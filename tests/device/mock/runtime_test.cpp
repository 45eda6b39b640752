// The CUDA back end as it ships, without a GPU. This program defines the functions of NVIDIA's
// libraries that need one, and the loader gives the back end those. cuDNN's descriptors are real.
#include <cublas_v2.h>
#include <cudnn.h>
#include <dlfcn.h>
#include <gradine/error.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <utility>

#include "backends/libraries.h"

namespace {

using namespace gradine;
using namespace gradine::gpu;
using Calls = std::vector<std::string>;

/// What the mock does, and what it has been asked.
struct Mock {
  int device = 0;
  /// Of all memory.
  int owner = 0;
  bool caller_captures = false;
  std::vector<cudnnConvolutionFwdAlgoPerf_t> ranking;
  std::set<int> refused_algorithms;
  Calls calls;
} mock;

/// Opaque handles are small numbers here.
template <class Handle = void*>
Handle handle(std::uintptr_t number) {
  return reinterpret_cast<Handle>(number);  // NOLINT(performance-no-int-to-ptr)
}

std::string named(const void* pointer) {
  return std::to_string(reinterpret_cast<std::uintptr_t>(pointer));
}

template <class Status = cudaError_t>
Status noted(const std::string& call) {
  mock.calls.push_back(call);
  return Status{};
}

constexpr std::uintptr_t kCaptureStream = 99;

}  // namespace

// The names of the parameters are not those in NVIDIA's headers.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)

cudaError_t cudaGetDeviceCount(int* count) { return *count = 2, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = mock.device, cudaSuccess; }
cudaError_t cudaSetDevice(int device) { return mock.device = device, cudaSuccess; }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) {
  return *value = 9, cudaSuccess;
}
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) { return cudaSuccess; }

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void*) {
  attributes->type = cudaMemoryTypeDevice;
  attributes->device = mock.owner;
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void*, cudaStream_t stream) {
  return noted("free on GPU " + std::to_string(mock.device) + ", stream " + named(stream));
}

cudaError_t cudaMemsetAsync(void*, int, std::size_t, cudaStream_t stream) {
  return noted("zero on " + named(stream));
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return *stream = handle<cudaStream_t>(kCaptureStream), cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return noted("begin " + named(stream));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return *graph = handle<cudaGraph_t>(1), noted("end " + named(stream));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  *status = mock.caller_captures ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* graph, cudaGraph_t, unsigned long long) {
  return *graph = handle<cudaGraphExec_t>(1), cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t, cudaStream_t stream) {
  return noted("replay on " + named(stream));
}

cudaError_t cudaGraphDestroy(cudaGraph_t) { return cudaSuccess; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t) { return noted("destroy graph"); }

cublasStatus_t cublasCreate(cublasHandle_t*) { return noted<cublasStatus_t>("create cuBLAS"); }
cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasSetStream(cublasHandle_t, cudaStream_t stream) {
  return noted<cublasStatus_t>("stream " + named(stream));
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t, void* workspace, std::size_t) {
  return noted<cublasStatus_t>("workspace " + named(workspace));
}

cublasStatus_t cublasGemmStridedBatchedEx_64(cublasHandle_t, cublasOperation_t, cublasOperation_t,
                                             Index, Index, Index, const void*, const void*,
                                             cudaDataType, Index, long long, const void*,
                                             cudaDataType, Index, long long, const void*, void*,
                                             cudaDataType, Index, long long, Index,
                                             cublasComputeType_t, cublasGemmAlgo_t) {
  return noted<cublasStatus_t>("gemm");
}

cudnnStatus_t cudnnCreate(cudnnHandle_t*) { return noted<cudnnStatus_t>("create cuDNN"); }

cudnnStatus_t cudnnSetStream(cudnnHandle_t, cudaStream_t stream) {
  return noted<cudnnStatus_t>("stream " + named(stream));
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t, cudnnTensorDescriptor_t,
                                                     cudnnFilterDescriptor_t,
                                                     cudnnConvolutionDescriptor_t,
                                                     cudnnTensorDescriptor_t, int, int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* ranking) {
  *count = static_cast<int>(std::ranges::copy(mock.ranking, ranking).out - ranking);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t, cudnnConvolutionDescriptor_t,
    cudnnTensorDescriptor_t, cudnnConvolutionFwdAlgo_t algorithm, std::size_t* bytes) {
  return *bytes = std::size_t{100} * algorithm, CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t, const void*, cudnnTensorDescriptor_t,
                                      const void*, cudnnFilterDescriptor_t, const void*,
                                      cudnnConvolutionDescriptor_t conv,
                                      cudnnConvolutionFwdAlgo_t algorithm, void*, std::size_t,
                                      const void*, cudnnTensorDescriptor_t, void*) {
  cudnnMathType_t math{};
  EXPECT_EQ(cudnnGetConvolutionMathType(conv, &math), CUDNN_STATUS_SUCCESS);
  const char* const names[] = {"default", "tensor", "conversion", "fma"};
  noted("algorithm " + std::to_string(algorithm) + " " + names[math]);
  return mock.refused_algorithms.contains(algorithm) ? CUDNN_STATUS_NOT_SUPPORTED
                                                     : CUDNN_STATUS_SUCCESS;
}

#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace {

class CudaRuntime : public testing::Test {
 protected:
  void SetUp() override {
    // Each test has a GPU of its own, which has no handles yet.
    mock = {.device = mock.device + 1, .ranking = {}, .refused_algorithms = {}, .calls = {}};
    void* const library = dlopen(GRADINE_BACK_END, RTLD_NOW);
    ASSERT_NE(library, nullptr) << dlerror();
    const auto entry =
        reinterpret_cast<decltype(&gradine_back_end_3)>(dlsym(library, "gradine_back_end_3"));
    back_end = &entry()->open();
  }

  static Calls calls() { return std::exchange(mock.calls, {}); }

  /// Has cuDNN rank these pairs, all as deterministic.
  std::unique_ptr<ConvolutionAlgorithm> algorithm_among(
      DType dtype, std::initializer_list<std::pair<int, cudnnMathType_t>> pairs) const {
    mock.ranking.clear();
    for (const auto& [algorithm, math] : pairs) {
      auto& entry = mock.ranking.emplace_back();
      entry.algo = static_cast<cudnnConvolutionFwdAlgo_t>(algorithm);
      entry.determinism = CUDNN_DETERMINISTIC;
      entry.mathType = math;
    }
    return back_end->libraries()->find_algorithm({.dtype = dtype,
                                                  .batch = 2,
                                                  .in_channels = 8,
                                                  .out_channels = 8,
                                                  .in = {5, 5},
                                                  .out = {3, 3},
                                                  .kernel = {3, 3},
                                                  .stride = {1, 1},
                                                  .dilation = {1, 1}});
  }

  static bool run(const ConvolutionAlgorithm& algorithm) {
    return algorithm.run(nullptr, nullptr, nullptr, {}, handle(5));
  }

  BackEnd* back_end = nullptr;
};

TEST_F(CudaRuntime, FreesOnTheGpuThatOwnsTheMemory) {
  const int current = mock.device;
  back_end->deallocate(handle(256), nullptr);
  EXPECT_EQ(calls(), Calls{"free on GPU 0, stream 0"});
  EXPECT_EQ(mock.device, current);
}

TEST_F(CudaRuntime, MakesItsHandlesWhenItPlansAndNotOnANewStream) {
  EXPECT_EQ(back_end->libraries()->prepare_gemm(), 32 << 20);
  const auto algorithm = algorithm_among(DType::f32, {{1, CUDNN_FMA_MATH}});
  EXPECT_EQ(calls(), (Calls{"create cuBLAS", "create cuDNN", "stream 0"}));
  back_end->libraries()->multiply({}, nullptr, nullptr, nullptr, {handle(512), 1}, handle(7));
  EXPECT_TRUE(run(*algorithm));
  EXPECT_EQ(calls(), (Calls{"stream 7", "workspace 512", "gemm", "stream 5", "algorithm 1 fma"}));
}

TEST_F(CudaRuntime, RunsAnAlgorithmWithTheMathThatItWasRankedWith) {
  EXPECT_TRUE(
      run(*algorithm_among(DType::f16, {{1, CUDNN_DEFAULT_MATH}, {1, CUDNN_TENSOR_OP_MATH}})));
  EXPECT_EQ(calls().back(), "algorithm 1 default");
  // Without TF32, f32 takes no pair for the tensor cores, and never the default math.
  EXPECT_TRUE(
      run(*algorithm_among(DType::f32, {{1, CUDNN_TENSOR_OP_MATH}, {0, CUDNN_DEFAULT_MATH}})));
  EXPECT_EQ(calls().back(), "algorithm 0 fma");
  EXPECT_EQ(algorithm_among(DType::f32, {{CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, CUDNN_FMA_MATH}}),
            nullptr);
}

TEST_F(CudaRuntime, TriesTheNextAlgorithmThatFitsTheWorkspaceAfterARefusal) {
  const auto algorithm =
      algorithm_among(DType::f32, {{1, CUDNN_FMA_MATH}, {2, CUDNN_FMA_MATH}, {0, CUDNN_FMA_MATH}});
  EXPECT_EQ(algorithm->workspace_bytes(), 100);
  calls();
  mock.refused_algorithms = {1};
  EXPECT_TRUE(run(*algorithm));
  EXPECT_EQ(calls(), (Calls{"stream 5", "algorithm 1 fma", "algorithm 0 fma"}));
  mock.refused_algorithms = {0, 1};
  EXPECT_FALSE(run(*algorithm));
}

TEST_F(CudaRuntime, CapturesOnAStreamOfItsOwnAndReplaysOnTheCallers) {
  auto graph = back_end->capture([&] {
    back_end->zero(nullptr, 1, nullptr);
    back_end->deallocate(handle(256), handle(7));
  });
  EXPECT_EQ(calls(), (Calls{"begin 99", "zero on 99", "free on GPU 0, stream 7", "end 99"}));
  EXPECT_TRUE(graph->replay(handle(7)));
  mock.caller_captures = true;
  EXPECT_FALSE(graph->replay(handle(7)));
  graph.reset();
  EXPECT_EQ(calls(), (Calls{"replay on 7", "destroy graph"}));
}

TEST_F(CudaRuntime, EndsACaptureThatAllocatesOrWaits) {
  EXPECT_THROW(back_end->capture([&] { back_end->allocate(1, nullptr); }), Unsupported);
  EXPECT_THROW(back_end->capture([&] { back_end->mark(nullptr); }), Unsupported);
  back_end->zero(nullptr, 1, nullptr);
  EXPECT_EQ(calls(), (Calls{"begin 99", "end 99", "begin 99", "end 99", "zero on 0"}));
}

}  // namespace
