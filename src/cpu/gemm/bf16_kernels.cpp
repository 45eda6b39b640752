// The GEMM microkernel in bf16. AVX512-BF16 multiplies a pair of terms and adds them to an f32 sum
// with one instruction.
//
// Highway 1.0.3 has no such instruction, so the tile is written in the compiler's own vectors, over
// five operations that exist twice. They take vectors by reference, since the way to pass one by
// value depends on the instruction set.
#include <bit>
#include <cmath>
#include <cstring>

#include "cpu/gemm/microkernel.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace gradine::gemm {
namespace {

constexpr Index kLanes = 16;
constexpr Index kPanel = panel_vectors(32) * kLanes;
constexpr int kRows = kTileRows;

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
  [[gnu::always_inline]] Bf16Microkernel(const Product& p, Index row, Index column)
      : p_(p), row_(row), column_(column), last_lanes_(lanes_from(column + kLanes * kLast)) {}

  /// `block` counts pairs of terms, and `pace` is the bytes to prefetch for each pair.
  [[gnu::always_inline]] void run(Index block, Index pace) {
    p_.rounds ? fetch(static_cast<BFloat16*>(p_.c)) : fetch(static_cast<float*>(p_.c));
    const Index pairs = ceil_div(p_.depth, 2);
    std::array<float, kRows * kPanel> earlier;
    for (Index k = 0;; k += block) {
      multiply(k, std::min(k + block, pairs), pace);
      const bool is_last = k + block >= pairs;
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
    std::array<const BFloat16*, kRows> a;
    GRADINE_UNROLLED for (int i = 0; i < kRows; ++i) {
      a[i] = static_cast<const BFloat16*>(p_.a) + p_.a_rows[std::min(row_ + i, p_.rows - 1)];
      GRADINE_UNROLLED for (int j = 0; j < kVectors; ++j) sums_[i][j] = Floats{};
    }
    const BFloat16* b = static_cast<const BFloat16*>(p_.b) + column_ / kPanel * p_.b_panel_stride +
                        begin * 2 * kPanel;
    std::uintptr_t ahead = p_.prefetches->take((end - begin) * pace);
    const Index* const terms = p_.a_depth;
    for (Index k = 2 * begin; k < 2 * end; k += 2) {
      const Index offset = terms[k];
      prefetch<Level::l2>(ahead);
      GRADINE_UNROLLED for (int i = 0; i < kRows; ++i) {
        std::uint32_t left;
        std::memcpy(&left, a[i] + offset, sizeof(left));
        GRADINE_UNROLLED for (int j = 0; j < kVectors; ++j) {
          Words right;
          std::memcpy(&right, b + 2 * kLanes * j, sizeof(right));
          Cpu::add_products(sums_[i][j], left, right);
        }
      }
      b += 2 * kPanel;
      ahead += pace;
    }
  }

  [[gnu::always_inline]] void finish_row(int i, Index offset) {
    if (p_.bias != nullptr) add_row(i, static_cast<const float*>(p_.bias) + column_);
    if (p_.rounds) return store_row(i, static_cast<BFloat16*>(p_.c) + offset);
    float* const c = static_cast<float*>(p_.c) + offset;
    if (p_.accumulate) add_row(i, c);
    store_row(i, c);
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

  const Product& p_;
  Index row_;
  Index column_;
  Index last_lanes_;
  std::array<std::array<Floats, kVectors>, kRows> sums_;
};

template <class Cpu>
void multiply(const Product& whole) {
  constexpr std::array kTiles{Cpu::template tile<1>, Cpu::template tile<2>, Cpu::template tile<3>,
                              Cpu::template tile<4>};
  PrefetchQueue nothing;
  Product p = whole;
  if (p.prefetches == nullptr) p.prefetches = &nothing;
  const Index pairs = ceil_div(p.depth, 2);
  const Index block = even_part(pairs, kDepthBlock);
  const Index tiles = ceil_div(p.rows, kRows) * ceil_div(p.columns, kPanel);
  const Index pace = p.prefetches->pace(tiles * ceil_div(pairs, block), block);

  // A tile goes through the whole depth, so that C is written, and rounded, once. All rows pass by
  // as many panels as stay in a quarter of L2, which is 1 MB where the instruction is.
  constexpr Index kPairsInCache = 64 << 10;
  const Index sweep = kPanel * std::max<Index>(kPairsInCache / kPanel / (pairs + 1), 1);
  for (Index first = 0; first < p.columns; first += sweep) {
    for (Index row = 0; row < p.rows; row += kRows) {
      for (Index column = first; column < std::min(first + sweep, p.columns); column += kPanel) {
        kTiles[(std::min(p.columns - column, kPanel) - 1) / kLanes](p, row, column, block, pace);
      }
    }
  }
}

template <class Cpu>
[[gnu::always_inline]] inline void pack(const void* from, Offsets depth, Index columns,
                                        const Panels& to) {
  const auto* const data = static_cast<const BFloat16*>(from);
  const auto [panels, width, stride] = to;
  for (Index k = 0; k < std::ssize(depth); k += 2) {
    const bool is_pair = k + 1 < std::ssize(depth);
    const BFloat16* const low = data + depth[k];
    const BFloat16* const high = data + depth[is_pair ? k + 1 : k];
    BFloat16* panel = static_cast<BFloat16*>(panels) + k * width;
    for (Index first = 0; first < columns; first += width, panel += stride) {
      for (Index j = first; j < std::min(first + width, columns); j += kLanes) {
        const Index count = std::min(columns - j, kLanes);
        Words lows{};
        Words highs{};
        Cpu::widen(lows, low + j, count);
        if (is_pair) Cpu::widen(highs, high + j, count);
        const Words both = lows | highs << 16;
        std::memcpy(static_cast<void*>(panel + 2 * (j - first)), &both, sizeof(both));
      }
    }
  }
}

#undef GRADINE_UNROLLED

struct PortableTiles {
  template <int kVectors>
  static void tile(const Product& p, Index row, Index column, Index block, Index pace) {
    Bf16Microkernel<Portable, kVectors>(p, row, column).run(block, pace);
  }
};

constexpr Microkernel kPortable{.operands = DType::bf16,
                                .sums = DType::f32,
                                .nr = kPanel,
                                .kr = 2,
                                .lanes = kLanes,
                                .multiply = multiply<PortableTiles>,
                                .pack = pack<Portable>};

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
  [[GRADINE_NATIVE, gnu::flatten]] static void tile(const Product& p, Index row, Index column,
                                                    Index block, Index pace) {
    Bf16Microkernel<Native, kVectors>(p, row, column).run(block, pace);
  }
  [[GRADINE_NATIVE, gnu::flatten]] static void pack(const void* from, Offsets depth, Index columns,
                                                    const Panels& to) {
    gemm::pack<Native>(from, depth, columns, to);
  }
};

#undef GRADINE_NATIVE

constexpr Microkernel kNative = [] {
  Microkernel native = kPortable;
  native.multiply = multiply<Native>;
  native.pack = Native::pack;
  return native;
}();
#else
constexpr Microkernel kNative = kPortable;
#endif

}  // namespace

const Microkernel& bf16_microkernel(Isa isa) {
  return isa == Isa::avx512 && platform::cpu().bf16_dot ? kNative : kPortable;
}

}  // namespace gradine::gemm
