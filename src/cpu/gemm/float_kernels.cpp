// The GEMM microkernels in f32 and f64.
#include "cpu/gemm/microkernel.h"
#include "cpu/simd/copy_ends.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/float_kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

using gemm::Product;

constexpr int kPanelVectors = gemm::panel_vectors(kRegisters);
template <class T>
constexpr Index kPanel = kPanelVectors * kLanes<T>;

/// The rows of a tile that is `vectors` wide. One that is wider than a panel has fewer.
constexpr int tile_rows(int vectors) { return vectors > kPanelVectors ? 4 : gemm::kTileRows; }

/// Copies from one to `2 * kPiece` elements.
template <Index kPiece, class T>
HWY_INLINE void copy_few(const T* from, T* to, Index count) {
  if constexpr (kPiece > 1) {
    if (count < kPiece) return copy_few<kPiece / 2>(from, to, count);
  }
  copy_ends<kPiece>(from, to, count);
}

/// A tile whose last vector is not full goes through memory. AVX2's masked store takes some 20
/// cycles on AMD's CPUs, which is longer than a shallow row of a tile.
template <class T, int kVectors>
HWY_NOINLINE void store_partial_tile(const Product& p, Index row, Index column, T* sums) {
  constexpr Index kWhole = (kVectors - 1) * kLanes<T>;
  const Index rest = p.columns - column - kWhole;
  const std::span rows(p.c_rows + row, std::min<Index>(tile_rows(kVectors), p.rows - row));
  T* const first = static_cast<T*>(p.c) + column;
  const auto* const bias = static_cast<const T*>(p.bias);
  if (p.accumulate || bias != nullptr) {
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const T* const start = p.accumulate ? first + rows[i] : bias + column;
      T* const sum = sums + i * kVectors * kLanes<T>;
      for_vectors<T>(kWhole + rest, [&](Index j, Index count) GRADINE_INLINE {
        store(load(sum + j) + load(start + j, count), sum + j);
      });
    }
  }
  for (const Index offset : rows) {
    T* const c = first + offset;
    for (Index j = 0; j < kWhole; j += kLanes<T>) store(load(sums + j), c + j);
    if constexpr (HWY_TARGET == HWY_AVX3) {
      store(load(sums + kWhole), c + kWhole, rest);
    } else {
      copy_few<std::max<Index>(kLanes<T> / 2, 1)>(sums + kWhole, c + kWhole, rest);
    }
    sums += kVectors * kLanes<T>;
  }
}

/// How a tile reads A. `ragged` is `lanewise` with a last vector that may not be full, past which
/// it must not read.
enum class Left : std::uint8_t { plain, fetched, lanewise, ragged };

/// All rows against the columns from `first` to `last`, in tiles that are `kVectors` wide. A tile's
/// rows of A stay in L1 while B streams past them, and C is written row by row.
template <class T, int kVectors, Left kLeft, int kRows = tile_rows(kVectors)>
HWY_NOINLINE void multiply_tiles(const Product& p, Index first, Index last, Index pace) {
  constexpr bool kRagged = kLeft == Left::ragged;
  constexpr bool kLanewise = kLeft == Left::lanewise || kRagged;
  constexpr Index kWidth = kVectors * kLanes<T>;
  // Two steps a round leave the processor's front end some slack, if there is a register to spare.
  constexpr int kSteps = kLanewise || kVectors > kPanelVectors ? 1 : 2;
  const Index steps = p.depth / kSteps * kSteps;
  const Index last_lanes = last - first - (kWidth - kLanes<T>);
  // The rows of C may lie far apart, where no hardware prefetcher looks. A shallow tile would end
  // before they came, which pays only where its stores would otherwise hold up its loads.
  constexpr Index kShallow = 32;
  const bool fetches_c =
      !p.non_temporal && (p.depth > kShallow || platform::cpu().few_line_buffers);
  constexpr Index kLeadSteps = 4;
  const Index lead =
      p.depth > 1 ? kLeadSteps * (p.a_depth[1] - p.a_depth[0]) * Index{sizeof(T)} : 0;
  for (Index row = 0; row < p.rows; row += kRows) {
    // Rows past the last repeat it, and store the same values.
    std::array<const T*, kRows> a;
    std::array<T*, kRows> c;
    unrolled<kRows>([&](int i) GRADINE_INLINE {
      a[i] = static_cast<const T*>(p.a) + p.a_rows[std::min(row + i, p.rows - 1)];
      c[i] = static_cast<T*>(p.c) + p.c_rows[std::min(row + i, p.rows - 1)];
    });
    const std::uintptr_t later_a = reinterpret_cast<std::uintptr_t>(a.back()) + lead;
    const T* panel = static_cast<const T*>(p.b) + first / kPanel<T> * p.b_panel_stride;
    for (Index column = first; column < last; column += kWidth, panel += p.b_panel_stride) {
      std::array<std::array<Vec<T>, kVectors>, kRows> sums;
      const auto for_tile = [&](const auto& body) GRADINE_INLINE {
        unrolled<kRows>([&](int i) GRADINE_INLINE {
          unrolled<kVectors>([&](int j) GRADINE_INLINE { body(sums[i][j], i, j * kLanes<T>); });
        });
      };
      for_tile([&](Vec<T>& sum, int, Index) GRADINE_INLINE { sum = zeros<T>(); });
      if (fetches_c) {
        for_tile([&](Vec<T>&, int i, Index j) GRADINE_INLINE {
          if (j * sizeof(T) % kCacheLine == 0) __builtin_prefetch(c[i] + column + j, 1);
        });
      }

      const T* b = panel;
      std::uintptr_t ahead = p.prefetches->take(steps * pace);
      const auto add_products = [&](Index k) GRADINE_INLINE {
        for_tile([&](Vec<T>& sum, int i, Index j) GRADINE_INLINE {
          const Index lanes = kRagged && j == kWidth - kLanes<T> ? last_lanes : kLanes<T>;
          const auto left = kLanewise ? load(a[i] + k + column + j, lanes) : splat(a[i][k]);
          sum = hn::MulAdd(left, load(b + j / kPanel<T> * p.b_panel_stride + j % kPanel<T>), sum);
        });
        if constexpr (kLeft == Left::fetched) prefetch(later_a + k * sizeof(T));
        b += p.b_row_stride;
      };
      const Index* k = p.a_depth;
      for (const Index* const end = k + steps; k != end; k += kSteps, ahead += kSteps * pace) {
        prefetch<Level::l2>(ahead);
        // Inside one more lambda, as in `unrolled`, GCC 12 stores all the sums at every round.
        add_products(k[0]);
        if constexpr (kSteps == 2) add_products(k[1]);
      }
      if (kSteps == 2 && steps < p.depth) add_products(*k);

      if (last_lanes < kLanes<T>) {
        std::array<T, kRows * kWidth> spilled;
        for_tile([&](Vec<T> sum, int i, Index j)
                     GRADINE_INLINE { store(sum, &spilled[i * kWidth + j]); });
        store_partial_tile<T, kVectors>(p, row, column, spilled.data());
        continue;
      }
      if (p.accumulate) {
        for_tile([&](Vec<T>& sum, int i, Index j)
                     GRADINE_INLINE { sum += load(c[i] + column + j); });
      } else if (p.bias != nullptr) {
        const T* const bias = static_cast<const T*>(p.bias) + column;
        for_tile([&](Vec<T>& sum, int, Index j) GRADINE_INLINE { sum += load(bias + j); });
      }
      if (!kLanewise && kWidth == kPanel<T> && kWidth * sizeof(T) >= kCacheLine && p.non_temporal) {
        for_tile([&](Vec<T> sum, int i, Index j)
                     GRADINE_INLINE { hn::Stream(sum, Tag<T>(), c[i] + column + j); });
        continue;
      }
      for_tile([&](Vec<T> sum, int i, Index j) GRADINE_INLINE { store(sum, c[i] + column + j); });
    }
  }
}

/// Takes the narrowest tile that holds the columns from `first` on.
template <class T, int kVectors = kPanelVectors + 1>
void multiply_rest(const Product& p, Index first, Index pace) {
  if constexpr (kVectors > 1) {
    if (p.columns - first <= (kVectors - 1) * kLanes<T>) {
      return multiply_rest<T, kVectors - 1>(p, first, pace);
    }
  }
  if (p.lanewise) return multiply_tiles<T, kVectors, Left::ragged>(p, first, p.columns, pace);
  multiply_tiles<T, kVectors, Left::plain>(p, first, p.columns, pace);
}

/// A last row that would be alone in its tile, as the last of 7 x 7 pixels is, gets a tile of one.
template <class T, class Tiles>
void multiply_panels(Tiles* tiles, Product p, Index last, Index pace) {
  if constexpr (std::is_same_v<T, float> && kLanes<T> > 1) {
    if (p.rows % gemm::kTileRows == 1 && !p.lanewise) {
      const Index others = --p.rows;
      tiles(p, 0, last, pace);
      p.rows = 1;
      p.a_rows += others;
      p.c_rows += others;
      tiles = multiply_tiles<T, kPanelVectors, Left::plain, 1>;
    }
  }
  tiles(p, 0, last, pace);
}

template <class T>
void multiply(const Product& whole) {
  // A tile of one vector has too few sums to hide their latency, so it joins the last panel.
  const Index spare = whole.columns % kPanel<T>;
  const bool joins = spare > 0 && spare <= kLanes<T> && whole.columns > spare;
  const Index in_panels = whole.columns - spare - (joins ? kPanel<T> : 0);

  PrefetchQueue nothing;
  Product part = whole;
  if (part.prefetches == nullptr) part.prefetches = &nothing;
  if (part.b_row_stride == 0) part.b_row_stride = kPanel<T>;
  const Index block = even_part(whole.depth, gemm::kDepthBlock);
  const auto last_vectors = static_cast<int>(ceil_div(whole.columns - in_panels, kLanes<T>));
  Index tiles = in_panels / kPanel<T> * ceil_div(whole.rows, tile_rows(kPanelVectors));
  if (last_vectors > 0) tiles += ceil_div(whole.rows, tile_rows(last_vectors));
  const Index pace = part.prefetches->pace(tiles * ceil_div(whole.depth, block), block);
  // One pass even at no depth, which still writes C.
  for (Index k = 0; k < std::max<Index>(whole.depth, 1); k += block) {
    part.depth = std::min(block, whole.depth - k);
    part.a_depth = whole.a_depth + k;
    part.b = static_cast<const T*>(whole.b) + k * part.b_row_stride;
    part.accumulate = whole.accumulate || k > 0;
    if (in_panels > 0) {
      const auto panels = part.lanewise    ? multiply_tiles<T, kPanelVectors, Left::lanewise>
                          : part.fetches_a ? multiply_tiles<T, kPanelVectors, Left::fetched>
                                           : multiply_tiles<T, kPanelVectors, Left::plain>;
      multiply_panels<T>(panels, part, in_panels, pace);
    }
    if (in_panels < whole.columns) multiply_rest<T>(part, in_panels, pace);
  }
}

template <class T>
void pack(const void* from, Offsets depth, Index columns, const gemm::Panels& to) {
  const Index width = to.width;
  const Index stride = to.stride;
  T* step = static_cast<T*>(to.data);
  for (const Index k : depth) {
    const T* const row = static_cast<const T*>(from) + k;
    T* panel = step;
    for (Index first = 0; first < columns; first += width, panel += stride) {
      for_vectors<T>(std::min(width, columns - first), [&](Index j, Index count) GRADINE_INLINE {
        store(load(row + first + j, count), panel + j);
      });
    }
    step += width;
  }
}

template <class T>
double spin(Index rounds) {
  constexpr int kChains = tile_rows(kPanelVectors) * kPanelVectors;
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
constexpr gemm::Microkernel kMicrokernel{.operands = dtype_of<T>(),
                                         .sums = dtype_of<T>(),
                                         .nr = kPanel<T>,
                                         .kr = 1,
                                         .lanes = kLanes<T>,
                                         .multiply = multiply<T>,
                                         .pack = pack<T>,
                                         .spin = spin<T>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine::gemm {

template <class T>
const Microkernel& float_microkernel(Isa isa) {
  GRADINE_RETURN_KERNELS(kMicrokernel<T>);
}

template const Microkernel& float_microkernel<float>(Isa);
template const Microkernel& float_microkernel<double>(Isa);

}  // namespace gradine::gemm
#endif
