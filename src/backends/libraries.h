// What the core asks of a vendor's GEMM and convolution libraries. It speaks in their terms, so
// that a back end only forwards.
#pragma once

#include <gradine/dtype.h>

#include <memory>

#include "core/back_end.h"
#include "core/index.h"

namespace gradine::gpu {

/// Tensors that the libraries get are aligned to this, and their workspaces to the next. Such
/// libraries choose kernels by alignment, so results would otherwise depend on addresses.
inline constexpr Index kLibraryAlignment = 16;
inline constexpr Index kWorkspaceAlignment = 256;

struct Workspace {
  void* data = nullptr;
  Index bytes = 0;
};

/// A stack of column-major matrices.
struct BlasMatrices {
  /// It is stored as its transpose. C never is.
  bool transposed = false;
  /// From one stored column to the next, and from one matrix to the next.
  Index leading = 0;
  Index stride = 0;
};

/// C = A·B for each matrix of a stack. A is m x k and B is k x n. Sums are f32, or f64 for f64.
struct Gemm {
  /// C has the operands' type, or is f32 beside 16-bit ones.
  DType operands = DType::f32;
  DType result = DType::f32;
  /// f32 operands may be rounded to TF32, for the tensor cores.
  bool tf32 = false;
  Index m = 0;
  Index n = 0;
  Index k = 0;
  Index count = 1;
  BlasMatrices a{};
  BlasMatrices b{};
  BlasMatrices c{};
};

/// One pass of a convolution whose padding is the same on both sides. All three tensors are dense,
/// of one type and one layout, and have elements, but fewer than 2³¹.
struct Convolution {
  enum class Result : std::uint8_t { y, dx, dw };
  /// The first `axes` values count.
  using PerAxis = std::array<int, 3>;

  Result result = Result::y;
  DType dtype = DType::f32;
  /// As in `Gemm`.
  bool tf32 = false;
  bool channels_last = false;
  /// 2 or 3.
  int axes = 2;
  int batch = 0;
  int groups = 1;
  /// Of all groups.
  int in_channels = 0;
  int out_channels = 0;
  PerAxis in{};
  PerAxis out{};
  PerAxis kernel{};
  PerAxis stride{};
  PerAxis dilation{};
  PerAxis padding{};
};

/// A convolution with a deterministic algorithm.
class ConvolutionAlgorithm {
 public:
  virtual ~ConvolutionAlgorithm() = default;
  virtual Index workspace_bytes() const = 0;
  /// The result is overwritten, and the other two are read. False if the library turns out to
  /// refuse the problem after all, and has then written nothing.
  [[nodiscard]] virtual bool run(void* x, void* w, void* y, Workspace workspace,
                                 Stream stream) const = 0;
};

class Libraries {
 public:
  /// Readies the current GPU for `multiply`, which then allocates nothing and so may be captured in
  /// a graph. Returns the bytes of workspace that it needs.
  virtual Index prepare_gemm() = 0;
  virtual void multiply(const Gemm& gemm, const void* a, const void* b, void* c,
                        Workspace workspace, Stream stream) = 0;
  /// The convolution library, as the name of the implementation that calls it.
  virtual std::string_view convolution_name() const = 0;
  /// Null if there is none. The choice never rests on timing. It readies the current GPU too.
  virtual std::unique_ptr<ConvolutionAlgorithm> find_algorithm(const Convolution& convolution) = 0;

 protected:
  ~Libraries() = default;
};

/// What `BackEnd::libraries` returns. A back end that has libraries defines it.
Libraries& own_libraries();

}  // namespace gradine::gpu
