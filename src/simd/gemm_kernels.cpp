#include "simd/gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/gemm_kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

constexpr int kRows = GemmKernels<float>::kTileRows;
/// The sums, one row of B and one element of A must fit the registers: 6·2 + 2 + 1 of 16, or
/// 6·4 + 4 + 1 of 32.
constexpr int kPanelVectors = kRegisters / 8;
template <class T>
constexpr Index kPanel = kPanelVectors * kLanes<T>;

/// Rows of a tile that does not fill its registers go through memory.
template <class T>
HWY_NOINLINE void store_partial_tile(const Product<T>& p, Index row, const T* sums) {
  for (Index i = row; i < std::min(row + kRows, p.rows); ++i, sums += kPanel<T>) {
    T* const c = p.c + p.c_rows[i];
    const T* const start = p.accumulate ? c : p.bias;
    for_vectors<T>(p.columns, [&](Index j, Index count) GRADINE_INLINE {
      store(start ? load(sums + j) + load(start + j, count) : load(sums + j), c + j, count);
    });
  }
}

/// All rows against one panel, of which `kVectors` vectors hold columns. With `kRagged`, the last
/// of them is not full and a lanewise A must not be read past it.
template <class T, int kVectors, bool kLanewise, bool kRagged = false>
HWY_NOINLINE void multiply_panel(const Product<T>& p) {
  const Index last_lanes = p.columns - (kVectors - 1) * kLanes<T>;
  for (Index row = 0; row < p.rows; row += kRows) {
    std::array<const T*, kRows> a;
    std::array<std::array<Vec<T>, kVectors>, kRows> sums;
    const auto for_tile = [&](const auto& body) GRADINE_INLINE {
      unrolled<kRows>([&](int i) GRADINE_INLINE {
        unrolled<kVectors>([&](int j) GRADINE_INLINE { body(i, j); });
      });
    };
    // Rows past the last repeat it, and are not stored.
    unrolled<kRows>([&](int i)
                        GRADINE_INLINE { a[i] = p.a + p.a_rows[std::min(row + i, p.rows - 1)]; });
    for_tile([&](int i, int j) GRADINE_INLINE { sums[i][j] = zeros<T>(); });
    // The rows of C lie far apart, where no hardware prefetcher looks.
    for_tile([&](int i, int j) GRADINE_INLINE {
      const Index column = std::min(j * kLanes<T>, p.columns - 1);
      __builtin_prefetch(p.c + p.c_rows[std::min(row + i, p.rows - 1)] + column, 1);
    });

    const T* b = p.b;
    for (const Index* k = p.a_depth; k != p.a_depth + p.depth; ++k, b += kPanel<T>) {
      for_tile([&](int i, int j) GRADINE_INLINE {
        const Index lanes = kRagged && j == kVectors - 1 ? last_lanes : kLanes<T>;
        const auto left = kLanewise ? load(a[i] + *k + j * kLanes<T>, lanes) : splat(a[i][*k]);
        sums[i][j] = hn::MulAdd(left, load(b + j * kLanes<T>), sums[i][j]);
      });
    }

    if (row + kRows > p.rows || last_lanes < kLanes<T>) {
      std::array<T, kRows * kPanel<T>> spilled;
      for_tile([&](int i, int j)
                   GRADINE_INLINE { store(sums[i][j], &spilled[i * kPanel<T> + j * kLanes<T>]); });
      store_partial_tile(p, row, spilled.data());
      continue;
    }
    std::array<T*, kRows> c;
    unrolled<kRows>([&](int i) GRADINE_INLINE { c[i] = p.c + p.c_rows[row + i]; });
    if (p.accumulate) {
      for_tile([&](int i, int j) GRADINE_INLINE { sums[i][j] += load(c[i] + j * kLanes<T>); });
    } else if (p.bias != nullptr) {
      for_tile([&](int i, int j) GRADINE_INLINE { sums[i][j] += load(p.bias + j * kLanes<T>); });
    }
    for_tile([&](int i, int j) GRADINE_INLINE { store(sums[i][j], c[i] + j * kLanes<T>); });
  }
}

/// Takes the narrowest tile that holds the panel's columns.
template <class T, int kVectors = kPanelVectors>
void multiply_narrowest(const Product<T>& p) {
  if constexpr (kVectors > 1) {
    if (p.columns <= (kVectors - 1) * kLanes<T>) return multiply_narrowest<T, kVectors - 1>(p);
  }
  if (!p.lanewise) return multiply_panel<T, kVectors, false>(p);
  if (p.columns == kVectors * kLanes<T>) return multiply_panel<T, kVectors, true>(p);
  return multiply_panel<T, kVectors, true, true>(p);
}

template <class T>
void multiply(const Product<T>& whole) {
  const Index block = even_part(whole.depth, GemmKernels<T>::kDepthBlock);
  Product<T> part = whole;
  // One pass even at no depth, which still writes C.
  for (Index k = 0; k < std::max<Index>(whole.depth, 1); k += block) {
    part.depth = std::min(block, whole.depth - k);
    part.a_depth = whole.a_depth + k;
    part.accumulate = whole.accumulate || k > 0;
    for (Index j = 0; j < whole.columns; j += kPanel<T>) {
      part.columns = std::min(kPanel<T>, whole.columns - j);
      part.a = whole.a + (whole.lanewise ? j : 0);
      part.b = whole.b + j / kPanel<T> * whole.b_panel_stride + k * kPanel<T>;
      part.c = whole.c + j;
      part.bias = whole.bias ? whole.bias + j : nullptr;
      multiply_narrowest(part);
    }
  }
}

template <class T>
void pack(const T* from, const Index* rows, Index depth, Index columns, T* to) {
  for (Index k = 0; k < depth; ++k) {
    for_vectors<T>(columns, [&](Index j, Index count) GRADINE_INLINE {
      const Index lane = j % kPanel<T>;
      store(load(from + rows[k] + j, count), to + (j - lane) * depth + k * kPanel<T> + lane);
    });
  }
}

template <class T>
double spin(Index rounds) {
  constexpr int kChains = kRows * kPanelVectors;
  volatile T opaque = 0.5;
  const auto half = splat<T>(opaque);
  std::array<Vec<T>, kChains> chains;
  unrolled<kChains>([&](int i) GRADINE_INLINE { chains[i] = splat<T>(opaque); });
  for (Index round = 0; round < rounds; ++round) {
    unrolled<kChains>([&](int i) GRADINE_INLINE { chains[i] = hn::MulAdd(chains[i], half, half); });
  }
  unrolled<kChains>([&](int i) GRADINE_INLINE { opaque = sum_of_lanes<T>(chains[i]); });
  return 2.0 * kChains * kLanes<T> * static_cast<double>(rounds);
}

template <class T>
constexpr GemmKernels<T> kGemmKernels{kPanel<T>, multiply<T>, pack<T>, spin<T>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(GemmKernels, kGemmKernels);
}  // namespace gradine
#endif
