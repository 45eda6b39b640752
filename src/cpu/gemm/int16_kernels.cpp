// The GEMM microkernel that multiplies f32 data as scaled 16-bit integers. x86 multiplies and adds
// two pairs of those in the time of one f32 product.
#include "cpu/gemm/microkernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/int16_kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/scaling-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

using gemm::Product;
using scaling::Floats;
using scaling::kWidth;
using scaling::Words;

constexpr int kRows = gemm::kTileRows;
constexpr int kPanelVectors = gemm::panel_vectors(kRegisters);
constexpr Index kPanel = kPanelVectors * kWidth;
constexpr bool kIsX86 = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;

/// Adds the products of the low halves and of the high halves to each word of `sum`. The sum has
/// the type of floats, since GCC 12 would keep integer ones in memory.
template <bool kVnni>
HWY_INLINE Floats add_pairs(Floats sum, Floats a, Floats b) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  // Highway 1.0.3 has neither instruction, and would need targets of their own for VNNI.
  auto sums = sum.raw;
  if constexpr (kVnni && HWY_TARGET == HWY_AVX3) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a.raw), "v"(b.raw));
  } else if constexpr (kVnni) {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a.raw), "x"(b.raw));
  } else {
    decltype(sums) products;
    asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
        : "+v"(sums), "=&v"(products)
        : "v"(a.raw), "v"(b.raw));
  }
  return Floats{sums};
#else
  const auto words = [](Floats bits)
                         GRADINE_INLINE { return hn::BitCast(Tag<std::int32_t>(), bits); };
  const auto high = [&](Floats pairs) GRADINE_INLINE { return hn::ShiftRight<16>(words(pairs)); };
  const auto low = [&](Floats pairs) GRADINE_INLINE {
    return hn::ShiftRight<16>(hn::ShiftLeft<16>(words(pairs)));
  };
  return hn::BitCast(Tag<float>(), words(sum) + low(a) * low(b) + high(a) * high(b));
#endif
}

/// A row of tiles, and one block of the depth.
struct Strip {
  /// The scale of each row. Its pairs follow, `a_step` words apart.
  std::array<const float*, kRows> a;
  Index a_step;
  /// The block in the first panel.
  const float* b;
  Index pairs;
  std::array<float*, kRows> c;
  bool accumulate;
  Index pace;
};

/// The columns from `first` to `last`, in tiles that are `kVectors` wide. Only the last vector of a
/// single tile may be partly filled.
template <bool kVnni, int kVectors>
HWY_NOINLINE void multiply_tiles(const Product& p, const Strip& strip, Index first, Index last) {
  const auto* const bias = static_cast<const float*>(p.bias);
  const float* panel = strip.b + first / kPanel * p.b_panel_stride;
  for (Index column = first; column < last; column += kPanel, panel += p.b_panel_stride) {
    std::array<std::array<Floats, kVectors>, kRows> sums;
    const auto for_tile = [&](const auto& body) GRADINE_INLINE {
      unrolled<kRows>([&](int i) GRADINE_INLINE {
        unrolled<kVectors>([&](int j) GRADINE_INLINE { body(sums[i][j], i, j * kWidth); });
      });
    };
    for_tile([&](Floats& sum, int i, Index j) GRADINE_INLINE {
      sum = zeros<float>();
      if (j % kLineElements<float> == 0) __builtin_prefetch(strip.c[i] + column + j, 1);
    });

    const std::array<const float*, kRows> a = strip.a;
    const Index a_step = strip.a_step;
    const Index pace = strip.pace;
    std::uintptr_t ahead = p.prefetches->take(strip.pairs * pace);
    const float* b = panel + kPanel;
    const float* const end = b + strip.pairs * kPanel;
    for (Index k = a_step; b != end; b += kPanel, k += a_step, ahead += pace) {
      prefetch<Level::l2>(ahead);
      for_tile([&](Floats& sum, int i, Index j)
                   GRADINE_INLINE { sum = add_pairs<kVnni>(sum, splat(a[i][k]), load(b + j)); });
    }

    // Scaled in this order, a sum stays within the range of f32 if its result does.
    const Floats unit = splat(1 / (scaling::kUnits * scaling::kUnits));
    for_tile([&](Floats& sum, int, Index j) GRADINE_INLINE {
      sum = hn::ConvertTo(Tag<float>(), hn::BitCast(Tag<std::int32_t>(), sum)) * unit *
            load(panel + j);
    });
    const auto finish = [&](Index last_lanes) GRADINE_INLINE {
      const auto lanes = [&](Index j) GRADINE_INLINE {
        return j == (kVectors - 1) * kWidth ? last_lanes : kWidth;
      };
      if (strip.accumulate || bias != nullptr) {
        for_tile([&](Floats& sum, int i, Index j) GRADINE_INLINE {
          const float* const start = strip.accumulate ? strip.c[i] : bias;
          sum = hn::MulAdd(sum, splat(*a[i]), load(start + column + j, lanes(j)));
        });
      } else {
        for_tile([&](Floats& sum, int i, Index)
                     GRADINE_INLINE { sum = hn::MulAdd(sum, splat(*a[i]), zeros<float>()); });
      }
      for_tile([&](Floats sum, int i, Index j)
                   GRADINE_INLINE { store(sum, strip.c[i] + column + j, lanes(j)); });
    };
    const Index rest = last - column - (kVectors - 1) * kWidth;
    rest >= kWidth ? finish(kWidth) : finish(rest % kWidth);
  }
}

/// Takes the narrowest tile that holds the columns from `first` on.
template <bool kVnni, int kVectors = kPanelVectors>
void multiply_rest(const Product& p, const Strip& strip, Index first) {
  if constexpr (kVectors > 1) {
    if (p.columns - first <= (kVectors - 1) * kWidth) {
      return multiply_rest<kVnni, kVectors - 1>(p, strip, first);
    }
  }
  multiply_tiles<kVnni, kVectors>(p, strip, first, p.columns);
}

/// Unless A is packed, a tile's rows of it are converted into L1, where they meet all of B.
template <bool kVnni>
void multiply(const Product& given) {
  PrefetchQueue nothing;
  Product p = given;
  if (p.prefetches == nullptr) p.prefetches = &nothing;
  const Index in_panels = p.columns / kPanel * kPanel;
  const Index tiles = ceil_div(p.rows, kRows) * ceil_div(p.columns, kPanel);
  const Index blocks = ceil_div(p.depth, gemm::kDepthBlock);
  const Index pace = p.prefetches->pace(tiles * blocks, ceil_div(p.depth, 2 * blocks));

  for (Index k = 0; k < p.depth; k += gemm::kDepthBlock) {
    const Index terms = std::min(gemm::kDepthBlock, p.depth - k);
    const Index step = gemm::scaled_steps(k);
    scaling::LineScaler<kRows> scaler(p.a_step == 0 ? Offsets(p.a_depth + k, terms) : Offsets());
    Strip strip{.a = {},
                .a_step = std::max<Index>(p.a_step, 1),
                .b = static_cast<const float*>(p.b) + step * kPanel,
                .pairs = ceil_div(terms, 2),
                .c = {},
                .accumulate = p.accumulate || k > 0,
                .pace = pace};
    for (Index row = 0; row < p.rows; row += kRows) {
      // Rows past the last repeat it, and store the same values.
      for (int i = 0; i < kRows; ++i) {
        const Index own = std::min(row + i, p.rows - 1);
        strip.a[i] = static_cast<const float*>(p.a) + p.a_rows[own] + step * p.a_step;
        strip.c[i] = static_cast<float*>(p.c) + p.c_rows[own];
      }
      if (p.a_step == 0) {
        scaler.convert(strip.a);
        for (int i = 0; i < kRows; ++i) strip.a[i] = scaler.words(i);
      }
      multiply_tiles<kVnni, kPanelVectors>(p, strip, 0, in_panels);
      if (in_panels < p.columns) multiply_rest<kVnni>(p, strip, in_panels);
    }
  }
}

template <bool kVnni>
double spin(Index rounds) {
  constexpr int kChains = kRows * kPanelVectors;
  volatile float opaque = 0;
  const Floats pairs = splat<float>(opaque);
  std::array<Floats, kChains> chains;
  unrolled<kChains>([&](int i) GRADINE_INLINE { chains[i] = splat<float>(opaque); });
  for (Index round = 0; round < rounds; ++round) {
    unrolled<kChains>(
        [&](int i) GRADINE_INLINE { chains[i] = add_pairs<kVnni>(chains[i], pairs, pairs); });
  }
  unrolled<kChains>([&](int i) GRADINE_INLINE { opaque = sum_of_lanes<float>(chains[i]); });
  return 4.0 * kChains * kWidth * static_cast<double>(rounds);
}

Index count_zeros(const float* values, Index size) {
  Index zeros_seen = 0;
  for_vectors<float>(size, [&](Index i, Index count) GRADINE_INLINE {
    const auto is_zero = load(values + i, count) == zeros<float>();
    zeros_seen += static_cast<Index>(hn::CountTrue(Tag<float>(), is_zero)) - (kWidth - count);
  });
  return zeros_seen;
}

template <bool kVnni>
constexpr gemm::Microkernel kMicrokernel{.operands = DType::f32,
                                         .sums = DType::f32,
                                         .nr = kPanel,
                                         .kr = 1,
                                         .lanes = kWidth,
                                         .multiply = multiply<kVnni>,
                                         .pack = scaling::pack,
                                         .pack_transposed = scaling::pack_transposed,
                                         .spin = spin<kVnni>};

/// Without VNNI, and with it.
constexpr std::array kMicrokernels{kMicrokernel<false>, kMicrokernel<kIsX86>};
constexpr auto kCountZeros = count_zeros;

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine::gemm {

const Microkernel& int16_microkernel(Isa isa) {
  const auto& kernels = [isa]() -> const auto& { GRADINE_RETURN_KERNELS(kMicrokernels); }();
  return kernels[has_vnni(isa) ? 1 : 0];
}

CountZeros* zero_counter(Isa isa) { GRADINE_RETURN_KERNELS(kCountZeros); }

}  // namespace gradine::gemm
#endif
