// Convolution through cuDNN's descriptors and heuristics, which run nothing to choose.
#include "backends/cuda/cudnn_algorithm.h"

#include <cudnn.h>

#include <optional>
#include <span>

#include "backends/cuda/handles.h"

namespace gradine::gpu {
namespace {

using Result = Convolution::Result;

/// More would be a whole column matrix, and our own algorithm bounds that.
constexpr std::size_t kMostWorkspace = std::size_t{1} << 30;

/// The problem is valid, so a bad parameter too can only mean one that cuDNN does not take.
bool is_unsupported(cudnnStatus_t status) {
  const int category = CUDNN_STATUS_CATEGORY(status);
  return category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM;
}

/// It has no algorithm for the problem, which is no failure.
struct Declined {};

void check_cudnn(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw Error(std::string("cuda: ") + call + ": " + cudnnGetErrorString(status));
}

/// For calls that describe a problem or ask about it.
void check_or_decline(cudnnStatus_t status, const char* call) {
  if (is_unsupported(status)) throw Declined();
  check_cudnn(status, call);
}

cudnnHandle_t create_cudnn() {
  cudnnHandle_t handle = nullptr;
  check_cudnn(cudnnCreate(&handle), "cudnnCreate");
  return handle;
}

using Cudnn = Borrowed<cudnnHandle_t, create_cudnn>;

template <class Pointer>
using Owned = std::unique_ptr<std::remove_pointer_t<Pointer>, cudnnStatus_t (*)(Pointer)>;

template <class Pointer>
Owned<Pointer> created(cudnnStatus_t (*create)(Pointer*), cudnnStatus_t (*destroy)(Pointer)) {
  Pointer descriptor = nullptr;
  check_cudnn(create(&descriptor), "creating a cuDNN descriptor");
  return {descriptor, destroy};
}

cudnnDataType_t cudnn_type(DType dtype) {
  switch (dtype) {
    case DType::f64: return CUDNN_DATA_DOUBLE;
    case DType::f16: return CUDNN_DATA_HALF;
    case DType::bf16: return CUDNN_DATA_BFLOAT16;
    default: return CUDNN_DATA_FLOAT;
  }
}

/// `CUDNN_FMA_MATH` alone rules out TF32.
cudnnMathType_t math_for(const Convolution& problem) {
  return size_of(problem.dtype) == 2 || problem.tf32 ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH;
}

/// The math to run an algorithm with that was ranked with `ranked`, if the problem allows any. The
/// default math may use TF32, and that which allows conversions rounds f32 to f16.
std::optional<cudnnMathType_t> allowed_math(const Convolution& problem, cudnnMathType_t ranked) {
  if (size_of(problem.dtype) == 2 || ranked == CUDNN_FMA_MATH) return ranked;
  if (ranked == CUDNN_DEFAULT_MATH) return problem.tf32 ? ranked : CUDNN_FMA_MATH;
  if (!problem.tf32) return {};
  return CUDNN_TENSOR_OP_MATH;
}

/// Channels come second in the extents whatever the format.
std::array<int, 5> extents(int outer, int channels, const Convolution::PerAxis& spatial) {
  return {outer, channels, spatial[0], spatial[1], spatial[2]};
}

class CudnnAlgorithm final : public ConvolutionAlgorithm {
 public:
  /// Throws `Declined`.
  explicit CudnnAlgorithm(const Convolution& problem) : problem_(problem) {
    describe_tensors();
    const Cudnn handle;
    const RelaxedCapture relaxed;
    // The stream of the handle's last call may be gone by now.
    check_cudnn(cudnnSetStream(handle, nullptr), "cudnnSetStream");
    const auto x = x_.get();
    const auto y = y_.get();
    const auto w = w_.get();
    switch (problem.result) {
      case Result::y:
        choose(cudnnGetConvolutionForwardAlgorithm_v7, cudnnGetConvolutionForwardWorkspaceSize,
               {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
                CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_GEMM},
               handle, x, w, y);
        break;
      case Result::dx:
        choose(cudnnGetConvolutionBackwardDataAlgorithm_v7,
               cudnnGetConvolutionBackwardDataWorkspaceSize, {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1},
               handle, w, y, x);
        break;
      case Result::dw:
        choose(cudnnGetConvolutionBackwardFilterAlgorithm_v7,
               cudnnGetConvolutionBackwardFilterWorkspaceSize,
               {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1}, handle, x, y, w);
        break;
    }
  }

  Index workspace_bytes() const override { return static_cast<Index>(workspace_bytes_); }

  /// cuDNN may rank an algorithm and then refuse to run it, so the next one is tried.
  bool run(void* x, void* w, void* y, Workspace workspace, Stream stream) const override {
    const Cudnn handle;
    check_cudnn(cudnnSetStream(handle, native(stream)), "cudnnSetStream");
    return std::ranges::any_of(candidates_, [&](const Candidate& candidate) {
      const cudnnStatus_t status = convolve(handle, candidate, x, w, y, workspace);
      if (is_unsupported(status)) return false;
      check_cudnn(status, "cuDNN's convolution");
      return true;
    });
  }

 private:
  /// cuDNN ranks pairs of an algorithm and a kind of math, which is part of the descriptor.
  struct Candidate {
    int algorithm;
    Owned<cudnnConvolutionDescriptor_t> conv;
  };

  cudnnStatus_t convolve(cudnnHandle_t handle, const Candidate& candidate, void* x, void* w,
                         void* y, Workspace workspace) const {
    const Factors factors(problem_.dtype);
    const auto conv = candidate.conv.get();
    if (problem_.result == Result::y) {
      return cudnnConvolutionForward(handle, factors.one, x_.get(), x, w_.get(), w, conv,
                                     static_cast<cudnnConvolutionFwdAlgo_t>(candidate.algorithm),
                                     workspace.data, workspace.bytes, factors.zero, y_.get(), y);
    }
    if (problem_.result == Result::dx) {
      return cudnnConvolutionBackwardData(
          handle, factors.one, w_.get(), w, y_.get(), y, conv,
          static_cast<cudnnConvolutionBwdDataAlgo_t>(candidate.algorithm), workspace.data,
          workspace.bytes, factors.zero, x_.get(), x);
    }
    return cudnnConvolutionBackwardFilter(
        handle, factors.one, x_.get(), x, y_.get(), y, conv,
        static_cast<cudnnConvolutionBwdFilterAlgo_t>(candidate.algorithm), workspace.data,
        workspace.bytes, factors.zero, w_.get(), w);
  }

  void describe_tensors() {
    const Convolution& p = problem_;
    const cudnnDataType_t type = cudnn_type(p.dtype);
    const cudnnTensorFormat_t format = p.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
    const auto data = [&](cudnnTensorDescriptor_t tensor, const std::array<int, 5>& shape) {
      check_or_decline(cudnnSetTensorNdDescriptorEx(tensor, format, type, p.axes + 2, shape.data()),
                       "cudnnSetTensorNdDescriptorEx");
    };
    data(x_.get(), extents(p.batch, p.in_channels, p.in));
    data(y_.get(), extents(p.batch, p.out_channels, p.out));
    const auto filters = extents(p.out_channels, p.in_channels / p.groups, p.kernel);
    check_or_decline(cudnnSetFilterNdDescriptor(w_.get(), type, format, p.axes + 2, filters.data()),
                     "cudnnSetFilterNdDescriptor");
  }

  Owned<cudnnConvolutionDescriptor_t> describe_convolution(cudnnMathType_t math) const {
    const Convolution& p = problem_;
    auto conv = created(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor);
    check_or_decline(
        cudnnSetConvolutionNdDescriptor(
            conv.get(), p.axes, p.padding.data(), p.stride.data(), p.dilation.data(),
            CUDNN_CROSS_CORRELATION, p.dtype == DType::f64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT),
        "cudnnSetConvolutionNdDescriptor");
    check_or_decline(cudnnSetConvolutionGroupCount(conv.get(), p.groups),
                     "cudnnSetConvolutionGroupCount");
    check_or_decline(cudnnSetConvolutionMathType(conv.get(), math), "cudnnSetConvolutionMathType");
    return conv;
  }

  /// Keeps, in the heuristic's order, the pairs that are deterministic and `direct`: Winograd's
  /// algorithm and the FFT would spread errors beyond an output's own terms. The first sets the
  /// size of the workspace, and the others must do with that.
  template <class A, class B, class C, class Ranked, class Algorithm>
  void choose(cudnnStatus_t (*rank)(cudnnHandle_t, A, B, cudnnConvolutionDescriptor_t, C, int, int*,
                                    Ranked*),
              cudnnStatus_t (*workspace)(cudnnHandle_t, A, B, cudnnConvolutionDescriptor_t, C,
                                         Algorithm, std::size_t*),
              std::initializer_list<Algorithm> direct, cudnnHandle_t handle, A a, B b, C c) {
    // Each of at most 8 algorithms may come with two kinds of math.
    std::array<Ranked, 16> ranking{};
    int count = 0;
    const auto asked = describe_convolution(math_for(problem_));
    check_or_decline(rank(handle, a, b, asked.get(), c, ranking.size(), &count, ranking.data()),
                     "ranking cuDNN's algorithms");
    for (const Ranked& each : std::span(ranking).first(count)) {
      if (std::ranges::count(direct, each.algo) == 0 || each.status != CUDNN_STATUS_SUCCESS)
        continue;
      const auto math = allowed_math(problem_, each.mathType);
      if (each.determinism != CUDNN_DETERMINISTIC || !math) continue;
      auto conv = describe_convolution(*math);
      std::size_t bytes = 0;
      const cudnnStatus_t status = workspace(handle, a, b, conv.get(), c, each.algo, &bytes);
      if (is_unsupported(status)) continue;
      check_cudnn(status, "sizing cuDNN's workspace");
      if (bytes > (candidates_.empty() ? kMostWorkspace : workspace_bytes_)) continue;
      workspace_bytes_ = std::max(workspace_bytes_, bytes);
      candidates_.push_back({each.algo, std::move(conv)});
    }
    if (candidates_.empty()) throw Declined();
  }

  Convolution problem_;
  Owned<cudnnTensorDescriptor_t> x_ =
      created(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  Owned<cudnnTensorDescriptor_t> y_ =
      created(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  Owned<cudnnFilterDescriptor_t> w_ =
      created(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor);
  std::vector<Candidate> candidates_;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace

std::unique_ptr<ConvolutionAlgorithm> find_cudnn_algorithm(const Convolution& convolution) {
  try {
    return std::make_unique<CudnnAlgorithm>(convolution);
  } catch (const Declined&) {
    return nullptr;
  }
}

}  // namespace gradine::gpu
