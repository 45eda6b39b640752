#include "backends/libraries.h"

#include <cublas_v2.h>

#include "backends/cuda/cudnn_algorithm.h"
#include "backends/cuda/handles.h"

namespace gradine::gpu {
namespace {

void check_cublas(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string message = std::string("cuda: ") + call + ": " + cublasGetStatusString(status);
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory(message);
  throw Error(message);
}

/// The default math has no TF32, and atomics are off unless asked for. The flag keeps partial sums
/// of a 16-bit result in f32.
cublasHandle_t create_cublas() {
  cublasHandle_t handle = nullptr;
  check_cublas(cublasCreate(&handle), "cublasCreate");
  check_cublas(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
               "cublasSetMathMode");
  return handle;
}

using Cublas = Borrowed<cublasHandle_t, create_cublas>;

cudaDataType blas_type(DType dtype) {
  switch (dtype) {
    case DType::f64: return CUDA_R_64F;
    case DType::f16: return CUDA_R_16F;
    case DType::bf16: return CUDA_R_16BF;
    default: return CUDA_R_32F;
  }
}

cublasComputeType_t compute_type(const Gemm& gemm) {
  if (gemm.operands == DType::f64) return CUBLAS_COMPUTE_64F;
  return gemm.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

cublasOperation_t operation(const BlasMatrices& matrices) {
  return matrices.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

class NvidiaLibraries final : public Libraries {
 public:
  /// The sizes are those that cuBLAS's manual recommends from Hopper on, and before it.
  Index prepare_gemm() override {
    const Cublas handle;
    int major = 0;
    check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, current_device()),
          "cudaDeviceGetAttribute");
    return major >= 9 ? 32 << 20 : 4 << 20;
  }

  /// A handle that serves several streams is deterministic only if each call brings a workspace.
  /// Setting the stream drops the workspace, so it comes first.
  void multiply(const Gemm& gemm, const void* a, const void* b, void* c, Workspace workspace,
                Stream stream) override {
    const Cublas handle;
    check_cublas(cublasSetStream(handle, native(stream)), "cublasSetStream");
    check_cublas(cublasSetWorkspace(handle, workspace.data, workspace.bytes), "cublasSetWorkspace");
    const Factors factors(gemm.operands);
    const cudaDataType operands = blas_type(gemm.operands);
    check_cublas(
        cublasGemmStridedBatchedEx_64(
            handle, operation(gemm.a), operation(gemm.b), gemm.m, gemm.n, gemm.k, factors.one, a,
            operands, gemm.a.leading, gemm.a.stride, b, operands, gemm.b.leading, gemm.b.stride,
            factors.zero, c, blas_type(gemm.result), gemm.c.leading, gemm.c.stride, gemm.count,
            compute_type(gemm), CUBLAS_GEMM_DEFAULT),
        "cublasGemmStridedBatchedEx_64");
  }

  std::string_view convolution_name() const override { return "cudnn"; }

  std::unique_ptr<ConvolutionAlgorithm> find_algorithm(const Convolution& convolution) override {
    return find_cudnn_algorithm(convolution);
  }
};

}  // namespace

Libraries& own_libraries() {
  static NvidiaLibraries libraries;
  return libraries;
}

}  // namespace gradine::gpu
