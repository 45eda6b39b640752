// The GEMM microkernels, under convolution, matmul and everything else that multiplies. Rows,
// columns and depth are M, N and K.
#pragma once

#include <vector>

#include "core/index.h"
#include "cpu/simd/prefetch_queue.h"
#include "runtime/isa.h"

namespace gradine {

/// Two neighbours along K, as one element of A or B: the VNNI layout that a bf16 dot product takes.
/// bf16_gemm.h has the kernels.
struct Bf16Pair {
  BFloat16 first;
  BFloat16 second;
};

template <class T>
inline constexpr bool kIsPair = std::is_same_v<T, Bf16Pair>;
template <class T>
using TermOf = std::conditional_t<kIsPair<T>, BFloat16, T>;
template <class T>
using SumOf = std::conditional_t<kIsPair<T>, float, T>;

/// C = A·B, where the elements of A and the rows of C are found through tables of offsets:
///
///     A(i, k) = a[a_rows[i] + a_depth[k]]
///     B(k, j) = b[j / panel * b_panel_stride + k * b_row_stride + j % panel]
///     C(i, j) = c[c_rows[i] + j]
///
/// An offset that splits into a row's part and a depth's part covers a strided matrix, a
/// convolution's pixels by taps, and its transpose, so none of them is ever copied out as a matrix.
/// B is in panels of `GemmKernels::panel` columns, and is read in whole vectors.
template <class T>
struct Product {
  Index rows = 0;
  Index columns = 0;
  Index depth = 0;
  const T* a = nullptr;
  const Index* a_rows = nullptr;
  const Index* a_depth = nullptr;
  const T* b = nullptr;
  Index b_panel_stride = 0;
  /// 0 means `panel`: B is packed.
  Index b_row_stride = 0;
  SumOf<T>* c = nullptr;
  /// For pairs, a C that is rounded to nearest even and overwritten. It takes the place of `c`.
  BFloat16* rounded = nullptr;
  const Index* c_rows = nullptr;
  /// Adds to C. Otherwise C is overwritten, with `bias[j]` added if there is one.
  bool accumulate = false;
  const SumOf<T>* bias = nullptr;
  /// C may be written with non-temporal stores, in a task of `parallel_for`. Its rows must begin on
  /// cache lines.
  bool non_temporal = false;
  /// Each column has an A of its own, at `a + j`. This is depthwise convolution.
  bool lanewise = false;
  /// Each step of the depth takes A to another cache line, which is to be prefetched.
  bool fetches_a = false;
  /// Is prefetched meanwhile, and used up.
  PrefetchQueue* prefetches = nullptr;
};

/// `0, stride, 2 * stride...`: a table of offsets for a `Product`.
inline std::vector<Index> multiples(Index count, Index stride) {
  std::vector<Index> table(count);
  for (Index i = 0; i < count; ++i) table[i] = i * stride;
  return table;
}

/// The vectors in a panel's row. The tile's sums, one row of B and one element of A must fit the
/// registers: 6·2 + 2 + 1 of 16, or 6·4 + 4 + 1 of 32.
constexpr int panel_vectors(int registers) { return registers / 8; }

template <class T>
struct GemmKernels {
  /// The rows of the register tile. Other row counts waste a part of the last tile.
  static constexpr Index kTileRows = 6;
  /// Terms that are summed in registers before they are added to C. It keeps long sums within
  /// the error bound, and a tile's share of A in L1.
  static constexpr Index kDepthBlock = 256;

  /// The columns of the register tile.
  Index panel;
  /// The columns of one vector.
  Index lanes;
  /// Each element of C is the same bits however rows and columns are shared out among calls.
  void (*multiply)(const Product<T>& product);
  /// Packs B(k, j) = from[rows[k] + j] into panels that lie `depth * panel` apart.
  void (*pack)(const T* from, const Index* rows, Index depth, Index columns, T* to);
  /// Runs multiply-adds that depend on no memory, and returns how many operations they were.
  double (*spin)(Index rounds);

  static const GemmKernels& get(Isa isa);
};

}  // namespace gradine
