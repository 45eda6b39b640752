#include "gpu/kernels/gemm.h"

#include "gpu/kernels/kernel-inl.h"

namespace gradine::gpu {
namespace {

/// A thread's float4 of each panel of one operand. It lies along the axis that is contiguous.
template <class T>
class PanelLoader {
  using Kernel = TiledGemm<T>;

 public:
  GRADINE_DEVICE PanelLoader(const GemmOperand<T>& operand, Index matrix, Index first, int thread)
      : operand_(operand), along_k_(operand.k_stride == 1) {
    const int element = thread * kFloat4Size;
    place_ = along_k_ ? element / Kernel::kDepth : element % Kernel::kTile;
    step_ = along_k_ ? element % Kernel::kDepth : element / Kernel::kTile;
    origin_ = matrix + (first + place_) * operand.stride + step_ * operand.k_stride;
    inside_ = float4_count(first + place_, operand.extent);
  }

  /// The panel that starts at step `first` of `k`. What lies outside the matrix is 0.
  GRADINE_DEVICE void load(Index first, Index k, Kernel::Panel& panel) const {
    const int steps = float4_count(first + step_, k);
    const int count = inside_ == 0 || steps == 0 ? 0 : along_k_ ? steps : inside_;
    const Float4<T> values = load_float4(operand_.data, origin_ + first * operand_.k_stride, count,
                                         along_k_ ? 1 : operand_.stride);
    for (int i = 0; i < kFloat4Size; ++i) {
      panel[step_ + (along_k_ ? i : 0)][place_ + (along_k_ ? 0 : i)] = values[i];
    }
  }

 private:
  const GemmOperand<T>& operand_;
  bool along_k_;
  /// Where the float4 starts in a panel: across K, and along it.
  int place_;
  int step_;
  int inside_;
  Index origin_;
};

}  // namespace

template <class T>
GRADINE_DEVICE void TiledGemm<T>::operator()(const Thread& thread, Shared& shared) const {
  Index number = thread.block();
  const Index top = tiles_down.peel(number) * kTile;
  const Index left = tiles_across.peel(number) * kTile;
  const auto matrices = stack.offsets(number);
  const PanelLoader<T> from_a(a, matrices[0], top, thread.index());
  const PanelLoader<T> from_b(b, matrices[1], left, thread.index());
  const int row = thread.index() % kSide * kOwn;
  const int column = thread.index() / kSide * kOwn;

  std::array<Float4<T>, kOwn> sums{};
  for (Index first = 0; first < k; first += kDepth) {
    from_a.load(first, k, shared.a);
    from_b.load(first, k, shared.b);
    thread.barrier();
#pragma unroll
    for (int step = 0; step < kDepth; ++step) {
#pragma unroll
      for (int j = 0; j < kOwn; ++j) {
#pragma unroll
        for (int i = 0; i < kOwn; ++i) {
          sums[j][i] = std::fma(shared.a[step][row + i], shared.b[step][column + j], sums[j][i]);
        }
      }
    }
    thread.barrier();
  }

  const int rows = float4_count(top + row, a.extent);
#pragma unroll
  for (int j = 0; j < kOwn; ++j) {
    const Index at = matrices[2] + (left + column + j) * c_stride + top + row;
    if (left + column + j < b.extent) store_float4(c, at, rows, sums[j]);
  }
}

KernelTable gemm_kernels() { return real_kernels<TiledGemm>(); }

}  // namespace gradine::gpu
