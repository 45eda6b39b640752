// The descriptor of a GEMM microkernel. Each number format has one, and the driver knows no format
// by name. Rows, columns and depth are M, N and K.
//
// A whole product goes through the driver (driver.h). An algorithm whose tasks hold many small
// products in the cache, such as Winograd's, calls `multiply` itself.
#pragma once

#include <gradine/layout.h>

#include "cpu/gemm/tables.h"
#include "cpu/simd/prefetch_queue.h"
#include "runtime/isa.h"
#include "runtime/operator.h"

namespace gradine::gemm {

/// The rows of every format's register tile (MR). Other row counts waste a part of the last tile.
inline constexpr Index kTileRows = 6;
/// The steps along K that are summed in registers before they are added to the total (KC). It keeps
/// long sums within the error bound, and a tile's share of A in L1.
inline constexpr Index kDepthBlock = 256;

/// The vectors in a row of the register tile. The tile's sums, one row of B and one element of A
/// must fit the registers: 6·2 + 2 + 1 of 16, or 6·4 + 4 + 1 of 32.
constexpr int panel_vectors(int registers) { return registers / 8; }
/// The largest NR.
inline constexpr Index kWidestPanel = 64;

/// A scaled format has a scale for each line and block of `kDepthBlock` terms. In a panel, a block
/// is one step of scales and then one for each pair of terms, and a line has 32 bits in each.
constexpr Index scaled_steps(Index depth) {
  return ceil_div(depth, kDepthBlock) + ceil_div(depth, 2);
}

/// C = A·B on one thread. The elements of A and the rows of C are found through tables of offsets:
///
///     A(i, k) = a[a_rows[i] + a_depth[k]]
///     B(k, j) = b[j / NR * b_panel_stride + k / KR * b_row_stride + j % NR * KR + k % KR]
///     C(i, j) = c[c_rows[i] + j]
///
/// An offset that splits into a row's part and a depth's part covers a strided matrix, a
/// convolution's pixels by taps, and its transpose, so none of them is ever copied out as a matrix.
/// B is read in whole vectors. The KR terms of a step must be neighbours in A too, and zeros must
/// fill the last step of both. A scaled format reads A in f32, best in long runs along the depth,
/// needs some depth, and takes B only from its own packers.
struct Product {
  Index rows = 0;
  Index columns = 0;
  Index depth = 0;
  const void* a = nullptr;
  const Index* a_rows = nullptr;
  const Index* a_depth = nullptr;
  /// Unless it is 0, A is packed in a scaled format, with its steps so many elements apart.
  Index a_step = 0;
  const void* b = nullptr;
  Index b_panel_stride = 0;
  /// 0 means NR·KR: B is packed.
  Index b_row_stride = 0;
  void* c = nullptr;
  const Index* c_rows = nullptr;
  /// C has the operands' narrower type. It is rounded to nearest even, and is never added to.
  bool rounds = false;
  /// Adds to C. Otherwise C is overwritten, with `bias[j]` added if there is one.
  bool accumulate = false;
  const void* bias = nullptr;
  /// C may be written with non-temporal stores, in a task of `parallel_for`. Its rows must begin on
  /// cache lines.
  bool non_temporal = false;
  /// Each column has an A of its own, at `a + j`. This is depthwise convolution. KR must be 1.
  bool lanewise = false;
  /// Each step of the depth takes A to another cache line, which is to be prefetched.
  bool fetches_a = false;
  /// If not null, the microkernel prefetches and empties this queue while it multiplies.
  PrefetchQueue* prefetches = nullptr;
};

/// A packed operand. Each panel is [K / KR, width, KR], and they lie `stride` elements apart.
struct Panels {
  void* data;
  /// Whole vectors. It is NR for B.
  Index width;
  Index stride;
};

struct Microkernel {
  /// The types of A and B, and of C and the bias.
  DType operands;
  DType sums;
  /// The columns of the register tile, and so of a panel of B.
  Index nr;
  /// The neighbouring terms along K that one instruction multiplies and adds up.
  Index kr;
  /// The columns of one vector.
  Index lanes;
  /// Each element of C is the same bits however rows and columns are shared out among calls.
  void (*multiply)(const Product& product);
  /// Packs the matrix (k, j) = from[depth[k] + j].
  void (*pack)(const void* from, Offsets depth, Index columns, const Panels& to);
  /// Packs the matrix (k, j) = from[lines[j] + depth[k]]. Only a scaled format has this, since a
  /// plain transposition packs the others.
  void (*pack_transposed)(const float* from, Offsets lines, Offsets depth,
                          const Panels& to) = nullptr;
  /// Multiplies and adds without touching memory, and returns how many operations that was.
  double (*spin)(Index rounds) = nullptr;

  bool is_scaled() const { return pack_transposed != nullptr; }
  /// The rows of a panel that is so deep.
  Index steps(Index depth) const { return is_scaled() ? scaled_steps(depth) : ceil_div(depth, kr); }
  /// The layout that packs a whole tensor as B. `order` ends with the axis of the columns and
  /// then those of the depth, of which `depth_axis` gives the terms of a step.
  Layout packed(const Dims& order, int column_axis, int depth_axis) const;
};

/// For operands in f32, f64 or bf16.
const Microkernel& microkernel(DType operands, Isa isa);

template <class T>
const Microkernel& float_microkernel(Isa isa);
/// Takes denormal terms and sums as zero. Where the set or the CPU lacks AVX512-BF16, slow loops
/// stand in for it, so that all around it can be tested.
const Microkernel& bf16_microkernel(Isa isa);
/// Takes f32 operands, and multiplies them as scaled 16-bit integers. A line that has a term which
/// is not finite gives NaN. See scaled.h.
const Microkernel& int16_microkernel(Isa isa);

inline bool has_vnni(Isa isa) {
  return isa == Isa::avx512 ? platform::cpu().avx512_vnni
                            : isa == Isa::avx2 && platform::cpu().avx_vnni;
}

using CountZeros = Index(const float* values, Index count);
CountZeros* zero_counter(Isa isa);

/// Whether a call keeps its error bound if it multiplies `data` and `weights` in bf16 for `result`.
Support supports_bf16(const Signature& call, std::initializer_list<Spec> data, const Spec& weights,
                      const Spec& result);
/// "pairs": an implementation on the bf16 microkernel, whose instruction multiplies two terms at a
/// time. It is chosen where the CPU runs that fast.
Implementation in_pairs(PlanFunction plan, Support (*supports)(const Signature&));

}  // namespace gradine::gemm
