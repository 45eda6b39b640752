// Rounds blocks of f32 terms to pairs of int16, as the int16 microkernel reads them.
//
// A block is scaled so that its L2 norm becomes `kNorm`. By the Cauchy-Schwarz inequality, no sum
// of the products of two blocks can then overflow 32 bits, whatever the data.
#include <ranges>

#include "cpu/gemm/microkernel.h"
#include "cpu/simd/transpose-inl.h"

#if defined(GRADINE_GEMM_SCALING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADINE_GEMM_SCALING_INL_H
#undef GRADINE_GEMM_SCALING_INL_H
#else
#define GRADINE_GEMM_SCALING_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE::scaling {

using Floats = Vec<float>;
using Words = Vec<std::int32_t>;
inline constexpr Index kWidth = kLanes<float>;

/// Rounding 256 terms adds 16 to it at most, which leaves it within an int16.
inline constexpr float kNorm = 32700;
/// A stored scale is the value of this many units. That keeps it near the block's norm, and so
/// within the range of f32 wherever the terms are.
inline constexpr float kUnits = 0x1p15F;

/// The words of a line's block, and room for the last vector that is written there.
inline constexpr Index kLineWords = 1 + gemm::kDepthBlock / 2 + 15;

/// The scales of some lines' blocks. A term becomes term·rescale·factor.
template <std::size_t kLines>
struct Scales {
  /// `squares` holds the sum of each line's squares. Where one is near the ends of f32's range,
  /// this calls `add_squares`, which must add those of the terms times `rescale` to it.
  template <class AddSquares>
  HWY_INLINE void finish(Index lines, const AddSquares& add_squares) {
    bool is_ordinary = true;
    for_vectors<float>(lines, [&](Index i, Index count) GRADINE_INLINE {
      const Floats sums = load(&squares[i]);
      const auto is_tiny = sums < splat(0x1p-80F);
      const auto is_huge = sums > splat(0x1p100F);
      store(hn::IfThenElse(is_tiny, splat(0x1p90F),
                           hn::IfThenElse(is_huge, splat(0x1p-70F), splat(1.0F))),
            &rescale[i]);
      const auto is_odd = hn::And(hn::Or(is_tiny, is_huge), hn::FirstN(Tag<float>(), count));
      is_ordinary = is_ordinary && hn::AllFalse(Tag<float>(), is_odd);
    });
    if (!is_ordinary) {
      squares.fill(0);
      add_squares();
    }
    for (Index i = 0; i < lines; i += kWidth) {
      const Floats norm = hn::Sqrt(load(&squares[i]));
      store(hn::IfThenZeroElse(norm == zeros<float>(), splat(kNorm) / norm), &factor[i]);
      Floats own = norm * splat(kUnits / kNorm);
      if (!is_ordinary) own = own / load(&rescale[i]);
      // A term that is not finite makes NaN of the scale, and so of all the line's results.
      store(hn::MulAdd(norm, zeros<float>(), own), &scale[i]);
    }
  }

  using Lines = std::array<float, round_up(kLines, kWidth)>;
  Lines squares{};
  Lines rescale;
  Lines factor;
  Lines scale;
};

/// Rounds two vectors, and puts them in the halves of each word.
HWY_INLINE Floats paired(Floats low, Floats high, Floats factor) {
  // Beside this number, an integer lies in the last bits, in two's complement.
  const Floats shift = splat(0x1.8p23F);
  const auto rounded = [&](Floats terms) GRADINE_INLINE {
    return hn::BitCast(Tag<std::int32_t>(), hn::MulAdd(terms, factor, shift));
  };
  return hn::BitCast(Tag<float>(), hn::OrAnd(hn::ShiftLeft<16>(rounded(high)), rounded(low),
                                             splat(std::int32_t{UINT16_MAX})));
}

/// Adds up neighbouring lanes of `kCount` vectors, from `first` on, until they fit one. With as
/// many vectors as lanes, lane `i` is the sum of all of vector `first + i`.
template <Index kCount, std::size_t kSize>
HWY_INLINE Floats totals_of(const std::array<Floats, kSize>& vectors, std::size_t first) {
  if (first >= kSize) return zeros<float>();
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kCount > 1) {
    const Floats low = totals_of<kCount / 2>(vectors, first);
    const Floats high = totals_of<kCount / 2>(vectors, first + kCount / 2);
    return hn::ConcatEven(Tag<float>(), high, low) + hn::ConcatOdd(Tag<float>(), high, low);
  }
#endif
  return vectors[first];
}

/// Makes the blocks of `kLines` lines whose terms lie along the depth, mostly in long runs.
template <int kLines>
class LineScaler {
 public:
  /// `depth` is one block.
  explicit LineScaler(Offsets depth) : depth_(depth) {
    for_each_run(depth, 1, [&](Index first, Index count) {
      runs_[run_count_++] = {static_cast<std::int16_t>(first), static_cast<std::int16_t>(count)};
    });
  }

  /// Line `i` begins at `lines[i]`.
  HWY_NOINLINE void convert(std::array<const float*, kLines> lines) {
    const Index size = std::ssize(depth_);
    for (int i = 0; i < kLines; ++i) {
      lines[i] = run_count_ == 1 ? lines[i] + depth_[0] : gathered(lines[i], staged_[i].data());
    }
    Scales<kLines> scales;
    add_squares(lines, scales);
    scales.finish(kLines, [&]() GRADINE_INLINE {
      for (int i = 0; i < kLines; ++i) {
        for_vectors<float>(size, [&](Index k, Index count) GRADINE_INLINE {
          store(load(lines[i] + k, count) * splat(scales.rescale[i]), &staged_[i][k]);
        });
        lines[i] = staged_[i].data();
      }
      add_squares(lines, scales);
    });

    const Index half = ceil_div(size, 2);
    for (int i = 0; i < kLines; ++i) {
      const float* const low = lines[i];
      const float* const high = low + half;
      const Floats factor = splat(scales.factor[i]);
      float* const to = words(i);
      to[0] = scales.scale[i];
      Index k = 0;
      for (; k + kWidth <= size - half; k += kWidth) {
        store(paired(load(low + k), load(high + k), factor), to + 1 + k);
      }
      if (k < half) {
        store(paired(load(low + k, half - k), load(high + k, size - half - k), factor), to + 1 + k);
      }
    }
  }

  /// The scale, and then the pairs, which begin on a cache line.
  float* words(Index line) { return &words_[kLead + line * kLineWords]; }

 private:
  static constexpr Index kLead = kLineElements<float> - 1;

  HWY_INLINE const float* gathered(const float* line, float* to) const {
    for (const auto [first, size] : std::span(runs_).first(run_count_)) {
      const float* const from = line + depth_[first];
      for_vectors<float>(size, [&, start = first](Index k, Index count) GRADINE_INLINE {
        store(load(from + k, count), to + start + k);
      });
    }
    return to;
  }

  HWY_NOINLINE void add_squares(const std::array<const float*, kLines>& lines,
                                Scales<kLines>& scales) const {
    std::array<Floats, kLines> sums;
    unrolled<kLines>([&](int i) GRADINE_INLINE { sums[i] = zeros<float>(); });
    for_vectors<float>(std::ssize(depth_), [&](Index k, Index count) GRADINE_INLINE {
      unrolled<kLines>([&](int i) GRADINE_INLINE {
        const Floats terms = load(lines[i] + k, count);
        sums[i] = hn::MulAdd(terms, terms, sums[i]);
      });
    });
    unrolled<ceil_div(kLines, kWidth)>([&](int i) GRADINE_INLINE {
      store(totals_of<kWidth>(sums, i * kWidth), &scales.squares[i * kWidth]);
    });
  }

  alignas(kCacheLine) std::array<float, kLines * kLineWords + kLead> words_;
  alignas(kCacheLine) std::array<std::array<float, gemm::kDepthBlock + kWidth>, kLines> staged_;
  Offsets depth_;
  std::array<std::array<std::int16_t, 2>, gemm::kDepthBlock> runs_;
  std::size_t run_count_ = 0;
};

/// Calls `visit(terms, step)` for each block of the depth, and the step at which it begins.
template <class Visit>
HWY_INLINE void for_blocks(Offsets depth, const Visit& visit) {
  for (Index k = 0; k < std::ssize(depth); k += gemm::kDepthBlock) {
    visit(depth.subspan(k, std::min(gemm::kDepthBlock, std::ssize(depth) - k)),
          gemm::scaled_steps(k));
  }
}

/// As `Microkernel::pack_transposed`.
inline void pack_transposed(const float* from, Offsets lines, Offsets depth,
                            const gemm::Panels& to) {
  constexpr int kLines = 8;
  constexpr int kScalers = std::max<int>(kWidth / kLines, 1);
  constexpr Index kAtOnce = Index{kLines} * kScalers;
  for_blocks(depth, [&](Offsets terms, Index step) GRADINE_INLINE {
    LineScaler<kLines> scaler(terms);
    std::array<float, kAtOnce * kLineWords> words;
    const Index steps = gemm::scaled_steps(std::ssize(terms));
    for (Index first = 0; first < std::ssize(lines); first += kAtOnce) {
      for (Index done = 0; done < kAtOnce; done += kLines) {
        // Lines past the last repeat it.
        std::array<const float*, kLines> starts;
        for (int i = 0; i < kLines; ++i) {
          starts[i] = from + lines[std::min<Index>(first + done + i, std::ssize(lines) - 1)];
        }
        for (const Index later :
             lines.subspan(std::min<Index>(first + done + kLines, std::ssize(lines))) |
                 std::views::take(kLines)) {
          prefetch(from + later + terms.front(), std::ssize(terms) * Index{sizeof(float)});
        }
        scaler.convert(starts);
        std::copy_n(scaler.words(0), (kLines - 1) * kLineWords + steps, &words[done * kLineWords]);
      }
      const Index piece = std::min(kAtOnce, to.width);
      for (Index done = 0; done < std::min(kAtOnce, std::ssize(lines) - first); done += piece) {
        const Index line = first + done;
        float* const panel = static_cast<float*>(to.data) + line / to.width * to.stride +
                             step * to.width + line % to.width;
        transpose<std::uint32_t>(
            [&](Index i) GRADINE_INLINE {
              return reinterpret_cast<const std::byte*>(&words[(done + i) * kLineWords]);
            },
            [&](Index s)
                GRADINE_INLINE { return reinterpret_cast<std::byte*>(panel + s * to.width); },
            steps, piece);
      }
    }
  });
}

/// One block of the lines from `first` on, which are neighbours in memory.
class ColumnScaler {
 public:
  /// Their block stays in L2 between the two passes, and their rows are long enough to fetch ahead.
  static constexpr Index kMostColumns = 256;

  ColumnScaler(const float* from, Offsets depth, Index columns)
      : from_(from), depth_(depth), columns_(columns) {}

  /// `first` is the panels' column of the first line, and `step` that of the block.
  HWY_NOINLINE void pack(const gemm::Panels& to, Index first, Index step) {
    add_squares<false>();
    scales_.finish(columns_, [&]() GRADINE_INLINE { add_squares<true>(); });

    std::array<float*, kMostColumns / kWidth> places;
    for (Index j = 0; j < columns_; j += kWidth) {
      places[j / kWidth] = static_cast<float*>(to.data) + (first + j) / to.width * to.stride +
                           step * to.width + (first + j) % to.width;
      store(load(&scales_.scale[j]), places[j / kWidth]);
    }
    const Index half = ceil_div(std::ssize(depth_), 2);
    for (Index k = 0; k < half; ++k) {
      const bool is_pair = half + k < std::ssize(depth_);
      const float* const low = from_ + depth_[k];
      const float* const high = is_pair ? from_ + depth_[half + k] : kZeros.data();
      const Index row = (1 + k) * to.width;
      for_vectors<float>(columns_, [&](Index j, Index count) GRADINE_INLINE {
        const Floats rescale = load(&scales_.rescale[j]);
        store(paired(load(low + j, count) * rescale, load(high + j, count) * rescale,
                     load(&scales_.factor[j])),
              places[static_cast<std::size_t>(j) / kWidth] + row);
      });
    }
  }

 private:
  static constexpr std::array<float, kMostColumns> kZeros{};

  template <bool kRescales>
  HWY_NOINLINE void add_squares() {
    constexpr int kRows = 4;
    for (Index k = 0; k < std::ssize(depth_); k += kRows) {
      std::array<const float*, kRows> rows;
      for (int i = 0; i < kRows; ++i) {
        rows[i] = k + i < std::ssize(depth_) ? from_ + depth_[k + i] : kZeros.data();
      }
      for_vectors<float>(columns_, [&](Index j, Index count) GRADINE_INLINE {
        Floats sum = zeros<float>();
        unrolled<kRows>([&](int i) GRADINE_INLINE {
          Floats terms = load(rows[i] + j, count);
          if (kRescales) terms = terms * load(&scales_.rescale[j]);
          sum = hn::MulAdd(terms, terms, sum);
        });
        store(load(&scales_.squares[j]) + sum, &scales_.squares[j]);
      });
    }
  }

  const float* from_;
  Offsets depth_;
  Index columns_;
  Scales<kMostColumns> scales_;
};

/// As `Microkernel::pack`.
inline void pack(const void* from, Offsets depth, Index columns, const gemm::Panels& to) {
  const Index piece = round_up(even_part(columns, ColumnScaler::kMostColumns), kWidth);
  for_blocks(depth, [&](Offsets terms, Index step) GRADINE_INLINE {
    for (Index first = 0; first < columns; first += piece) {
      ColumnScaler(static_cast<const float*>(from) + first, terms, std::min(piece, columns - first))
          .pack(to, first, step);
    }
  });
}

}  // namespace gradine::HWY_NAMESPACE::scaling
HWY_AFTER_NAMESPACE();

#endif
