// Highway 1.0.3 has no such instruction, so the tile is written in the compiler's own vectors, over
// five operations that exist twice. They take vectors by reference, since the way to pass one by
// value depends on the instruction set.
#include "cpu/gemm/bf16_gemm.h"

#include <bit>
#include <cmath>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace gradine {
namespace pairs {
namespace {

using Kernels = GemmKernels<Bf16Pair>;
using PairProduct = Product<Bf16Pair>;

constexpr Index kLanes = Kernels::lanes;
constexpr Index kPanel = Kernels::panel;
constexpr int kRows = Kernels::kTileRows;

using Floats [[gnu::vector_size(4 * kLanes)]] = float;
/// A pair in each lane, the first term in the low half.
using Words [[gnu::vector_size(4 * kLanes)]] = std::uint32_t;

/// Each moves `count` lanes, and touches no memory beyond them.
struct Portable {
  [[gnu::noinline]] static void add(Floats& sum, const float* from, Index count) {
    for (Index i = 0; i < count; ++i) sum[i] += from[i];
  }
  [[gnu::noinline]] static void store(const Floats& sum, float* to, Index count) {
    std::memcpy(to, &sum, count * sizeof(float));
  }
  [[gnu::noinline]] static void store(const Floats& sum, BFloat16* to, Index count) {
    for (Index i = 0; i < count; ++i) to[i] = BFloat16(flushed(sum[i]));
  }
  /// The other lanes become zero.
  static void widen(Words& words, const BFloat16* from, Index count) {
    for (Index i = 0; i < kLanes; ++i) words[i] = i < count ? from[i].bits : 0;
  }
  [[gnu::noinline]] static void add_products(Floats& sum, std::uint32_t a, const Words& b) {
    const auto term = [](std::uint32_t high) { return flushed(std::bit_cast<float>(high << 16)); };
    for (const int shift : {16, 0}) {
      const float left = term(a >> shift);
      for (Index i = 0; i < kLanes; ++i) sum[i] = flushed(sum[i] + left * term(b[i] >> shift));
    }
  }

  static float flushed(float value) {
    return std::abs(value) < std::numeric_limits<float>::min() ? std::copysign(0.0F, value) : value;
  }
};

#define GRADINE_UNROLLED _Pragma("GCC unroll 8")

/// Calls nothing but `Cpu`, and is compiled for the instruction set of what it is inlined into.
template <class Cpu, int kVectors>
class Bf16Microkernel {
 public:
  [[gnu::always_inline]] Bf16Microkernel(const PairProduct& p, Index row, Index column)
      : p_(p), row_(row), column_(column), last_lanes_(lanes_from(column + kLanes * kLast)) {}

  [[gnu::always_inline]] void run(Index block, Index pace) {
    p_.rounded != nullptr ? fetch(p_.rounded) : fetch(p_.c);
    std::array<float, kRows * kPanel> earlier;
    for (Index k = 0;; k += block) {
      multiply(k, std::min(k + block, p_.depth), pace);
      const bool is_last = k + block >= p_.depth;
      GRADINE_UNROLLED for (int i = 0; i < kRows; ++i) {
        if (k > 0) add_row(i, &earlier[i * kPanel]);
        if (!is_last) store_row(i, &earlier[i * kPanel]);
      }
      if (is_last) break;
    }
    GRADINE_UNROLLED for (int i = 0; i < kRows; ++i) {
      if (row_ + i < p_.rows) finish_row(i, p_.c_rows[row_ + i] + column_);
    }
  }

 private:
  static constexpr int kLast = kVectors - 1;

  Index lanes_from(Index column) const { return std::min(p_.columns - column, kLanes); }
  Index lanes_of(int j) const { return j == kLast ? last_lanes_ : kLanes; }

  /// The rows of C may lie far apart, where no hardware prefetcher looks.
  template <class T>
  [[gnu::always_inline]] void fetch(const T* c) const {
    GRADINE_UNROLLED for (int i = 0; i < kRows; ++i) {
      const T* const row = c + p_.c_rows[std::min(row_ + i, p_.rows - 1)] + column_;
      GRADINE_UNROLLED for (Index j = 0; j < kVectors * kLanes; j += kCacheLine / sizeof(T)) {
        __builtin_prefetch(row + j, 1);
      }
    }
  }

  [[gnu::always_inline]] void multiply(Index begin, Index end, Index pace) {
    // Rows past the last repeat it.
    std::array<const Bf16Pair*, kRows> a;
    GRADINE_UNROLLED for (int i = 0; i < kRows; ++i) {
      a[i] = p_.a + p_.a_rows[std::min(row_ + i, p_.rows - 1)];
      GRADINE_UNROLLED for (int j = 0; j < kVectors; ++j) sums_[i][j] = Floats{};
    }
    const Bf16Pair* b = p_.b + column_ / kPanel * p_.b_panel_stride + begin * kPanel;
    std::uintptr_t ahead = p_.prefetches->take((end - begin) * pace);
    for (const Index offset : std::span(p_.a_depth + begin, p_.a_depth + end)) {
      prefetch<Level::l2>(ahead);
      GRADINE_UNROLLED for (int i = 0; i < kRows; ++i) {
        std::uint32_t left;
        std::memcpy(&left, a[i] + offset, sizeof(left));
        GRADINE_UNROLLED for (int j = 0; j < kVectors; ++j) {
          Words right;
          std::memcpy(&right, b + j * kLanes, sizeof(right));
          Cpu::add_products(sums_[i][j], left, right);
        }
      }
      b += kPanel;
      ahead += pace;
    }
  }

  [[gnu::always_inline]] void finish_row(int i, Index offset) {
    if (p_.bias != nullptr) add_row(i, p_.bias + column_);
    if (p_.accumulate) add_row(i, p_.c + offset);
    p_.rounded != nullptr ? store_row(i, p_.rounded + offset) : store_row(i, p_.c + offset);
  }

  [[gnu::always_inline]] void add_row(int i, const float* from) {
    GRADINE_UNROLLED for (int j = 0; j < kVectors; ++j) {
      Cpu::add(sums_[i][j], from + j * kLanes, lanes_of(j));
    }
  }

  template <class T>
  [[gnu::always_inline]] void store_row(int i, T* to) const {
    GRADINE_UNROLLED for (int j = 0; j < kVectors; ++j) {
      Cpu::store(sums_[i][j], to + j * kLanes, lanes_of(j));
    }
  }

  const PairProduct& p_;
  Index row_;
  Index column_;
  Index last_lanes_;
  std::array<std::array<Floats, kVectors>, kRows> sums_;
};

template <class Cpu>
void multiply(const PairProduct& whole) {
  constexpr std::array kTiles{Cpu::template tile<1>, Cpu::template tile<2>, Cpu::template tile<3>,
                              Cpu::template tile<4>};
  PrefetchQueue nothing;
  PairProduct p = whole;
  if (p.prefetches == nullptr) p.prefetches = &nothing;
  const Index block = even_part(p.depth, Kernels::kDepthBlock);
  const Index tiles = ceil_div(p.rows, kRows) * ceil_div(p.columns, kPanel);
  const Index pace = p.prefetches->pace(tiles * ceil_div(p.depth, block), block);

  // A tile goes through the whole depth, so that C is written, and rounded, once. All rows pass by
  // as many panels as stay in a quarter of L2, which is 1 MB where the instruction is.
  constexpr Index kPairsInCache = 64 << 10;
  const Index sweep = kPanel * std::max<Index>(kPairsInCache / kPanel / (p.depth + 1), 1);
  for (Index first = 0; first < p.columns; first += sweep) {
    for (Index row = 0; row < p.rows; row += kRows) {
      for (Index column = first; column < std::min(first + sweep, p.columns); column += kPanel) {
        kTiles[(std::min(p.columns - column, kPanel) - 1) / kLanes](p, row, column, block, pace);
      }
    }
  }
}

template <class Cpu>
[[gnu::always_inline]] inline void pack(const BFloat16* from, Index gap, const Index* rows,
                                        Index depth, Index columns, Bf16Pair* to) {
  for (Index k = 0; k < depth; ++k) {
    for (Index j = 0; j < columns; j += kLanes) {
      Words first{};
      Words second{};
      Cpu::widen(first, from + rows[k] + j, std::min(columns - j, kLanes));
      Cpu::widen(second, from + rows[k] + j + gap, std::min(columns - j, kLanes));
      const Words both = first | second << 16;
      const Index lane = j % kPanel;
      std::memcpy(static_cast<void*>(to + (j - lane) * depth + k * kPanel + lane), &both,
                  sizeof(both));
    }
  }
}

#undef GRADINE_UNROLLED

struct PortableTiles {
  template <int kVectors>
  static void tile(const PairProduct& p, Index row, Index column, Index block, Index pace) {
    Bf16Microkernel<Portable, kVectors>(p, row, column).run(block, pace);
  }
};

constexpr Kernels kPortable{multiply<PortableTiles>, pack<Portable>};

#ifdef __x86_64__
#define GRADINE_NATIVE gnu::target("avx512f,avx512bw,avx512vl,avx512bf16")

struct Native {
  [[GRADINE_NATIVE]] static void add(Floats& sum, const float* from, Index count) {
    sum += _mm512_maskz_loadu_ps(first(count), from);
  }
  [[GRADINE_NATIVE]] static void store(const Floats& sum, float* to, Index count) {
    _mm512_mask_storeu_ps(to, first(count), sum);
  }
  [[GRADINE_NATIVE]] static void store(const Floats& sum, BFloat16* to, Index count) {
    _mm256_mask_storeu_epi16(to, first(count), reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(sum)));
  }
  [[GRADINE_NATIVE]] static void widen(Words& words, const BFloat16* from, Index count) {
    words = reinterpret_cast<Words>(
        _mm512_maskz_cvtepu16_epi32(first(kLanes), _mm256_maskz_loadu_epi16(first(count), from)));
  }
  [[GRADINE_NATIVE]] static void add_products(Floats& sum, std::uint32_t a, const Words& b) {
    sum = _mm512_dpbf16_ps(sum, reinterpret_cast<__m512bh>(Words{} + a),
                           reinterpret_cast<__m512bh>(b));
  }

  static __mmask16 first(Index count) { return (1U << count) - 1; }

  template <int kVectors>
  [[GRADINE_NATIVE, gnu::flatten]] static void tile(const PairProduct& p, Index row, Index column,
                                                    Index block, Index pace) {
    Bf16Microkernel<Native, kVectors>(p, row, column).run(block, pace);
  }
  [[GRADINE_NATIVE, gnu::flatten]] static void pack(const BFloat16* from, Index gap,
                                                    const Index* rows, Index depth, Index columns,
                                                    Bf16Pair* to) {
    pairs::pack<Native>(from, gap, rows, depth, columns, to);
  }
};

#undef GRADINE_NATIVE

/// Null without the instruction.
const Kernels* native_kernels(Isa isa) {
  static constexpr Kernels kNative{multiply<Native>, Native::pack};
  return isa == Isa::avx512 && platform::cpu().bf16_dot ? &kNative : nullptr;
}
#else
const Kernels* native_kernels(Isa) { return nullptr; }
#endif

}  // namespace
}  // namespace pairs

const GemmKernels<Bf16Pair>& GemmKernels<Bf16Pair>::get(Isa isa) {
  const GemmKernels* const native = pairs::native_kernels(isa);
  return native != nullptr ? *native : pairs::kPortable;
}

}  // namespace gradine
