// Transposition in registers.
#include <bit>

#include "cpu/simd/row-inl.h"

#if defined(GRADINE_SIMD_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADINE_SIMD_TRANSPOSE_INL_H
#undef GRADINE_SIMD_TRANSPOSE_INL_H
#else
#define GRADINE_SIMD_TRANSPOSE_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {

/// Highway interleaves within blocks of this many lanes, on every target that has vectors.
template <class T>
inline constexpr int kBlockLanes = 16 / sizeof(T);

template <class T, std::size_t kBlocks>
using BlocksTag = hn::CappedTag<T, kBlocks * kBlockLanes<T>>;

/// A vector of `kBlocks` blocks, each loaded from `address(block)` at any alignment.
template <class T, int kBlocks, class Address>
HWY_INLINE auto load_blocks(const Address& address, int first = 0) {
  const BlocksTag<T, kBlocks> tag;
  if constexpr (kBlocks == 1) {
    const hn::Repartition<std::uint8_t, decltype(tag)> bytes;
    return hn::BitCast(tag,
                       hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(address(first))));
  } else {
    return Combine(tag, load_blocks<T, kBlocks / 2>(address, first + kBlocks / 2),
                   load_blocks<T, kBlocks / 2>(address, first));
  }
}

/// Transposes a block's worth of rows by `kBlocks` blocks' worth of columns. The loads put each
/// block where it belongs. Interleaving the two halves of an array rotates an element's index by
/// one bit, so log2(rows) rounds of it swap the row bits with the column bits.
template <class T, int kBlocks, class ColumnAt, class RowAt>
HWY_INLINE void transpose_piece(const ColumnAt& column_at, const RowAt& row_at) {
  constexpr int kRows = kBlockLanes<T>;
  const BlocksTag<T, kBlocks> tag;
  const hn::Repartition<std::uint8_t, decltype(tag)> bytes;
  std::array<hn::Vec<decltype(tag)>, kRows> piece;
  unrolled<kRows>([&](int i) GRADINE_INLINE {
    piece[i] = load_blocks<T, kBlocks>([&](int block)
                                           GRADINE_INLINE { return column_at(block * kRows + i); });
  });
  unrolled<std::countr_zero(unsigned{kRows})>([&](int) GRADINE_INLINE {
    auto before = piece;
    unrolled<kRows / 2>([&](std::size_t i) GRADINE_INLINE {
      piece[2 * i] = InterleaveLower(tag, before[i], before[kRows / 2 + i]);
      piece[2 * i + 1] = InterleaveUpper(tag, before[i], before[kRows / 2 + i]);
    });
  });
  unrolled<kRows>([&](int i) GRADINE_INLINE {
    hn::StoreU(hn::BitCast(bytes, piece[i]), bytes, reinterpret_cast<std::uint8_t*>(row_at(i)));
  });
}

/// Copies a matrix of `T` from contiguous columns to contiguous rows, given the functions that
/// find their first bytes. Pieces at the edges overlap their neighbours.
template <class T, int kBlocks = kLanes<T> / kBlockLanes<T>, class ColumnAt, class RowAt>
void transpose(const ColumnAt column_at, const RowAt row_at, Index rows, Index columns) {
  constexpr Index kSize = sizeof(T);
  if constexpr (kBlocks == 0) {
    for (Index row = 0; row < rows; ++row) {
      std::byte* const to = row_at(row);
      for (Index column = 0; column < columns; ++column) {
        std::memcpy(to + column * kSize, column_at(column) + row * kSize, kSize);
      }
    }
  } else {
    constexpr Index kRows = kBlockLanes<T>;
    constexpr Index kColumns = kBlocks * kRows;
    if (rows < kRows || columns < kColumns) {
      return transpose<T, kBlocks / 2>(column_at, row_at, rows, columns);
    }
    for (Index next_column = 0; next_column < columns; next_column += kColumns) {
      const Index column = std::min(next_column, columns - kColumns);
      std::array<const std::byte*, kColumns> sources;
      unrolled<kColumns>([&](int i) GRADINE_INLINE { sources[i] = column_at(column + i); });
      for (Index next_row = 0; next_row < rows; next_row += kRows) {
        const Index row = std::min(next_row, rows - kRows);
        transpose_piece<T, kBlocks>(
            [&](int i) GRADINE_INLINE { return sources[i] + row * kSize; },
            [&](int i) GRADINE_INLINE { return row_at(row + i) + column * kSize; });
      }
    }
  }
}

/// Splits `size` pixels of `channels` into planes that lie `stride` apart. False unless there are
/// two to four channels, and a vector of pixels.
template <class T>
bool deinterleave(const T* from, T* to, Index stride, Index channels, Index size) {
  if (channels < 2 || channels > 4 || size < kLanes<T>) return false;
  cover_row<T>(size, [&](Index i, Index) GRADINE_INLINE {
    std::array<Vec<T>, 4> v;
    if (channels == 2) {
      hn::LoadInterleaved2(Tag<T>(), from + 2 * i, v[0], v[1]);
    } else if (channels == 3) {
      hn::LoadInterleaved3(Tag<T>(), from + 3 * i, v[0], v[1], v[2]);
      store(v[2], to + 2 * stride + i);
    } else {
      hn::LoadInterleaved4(Tag<T>(), from + 4 * i, v[0], v[1], v[2], v[3]);
      store(v[2], to + 2 * stride + i);
      store(v[3], to + 3 * stride + i);
    }
    store(v[0], to + i);
    store(v[1], to + stride + i);
  });
  return true;
}

/// The inverse.
template <class T>
bool interleave(const T* from, Index stride, T* to, Index size, Index channels) {
  if (channels < 2 || channels > 4 || size < kLanes<T>) return false;
  cover_row<T>(size, [&](Index i, Index) GRADINE_INLINE {
    const auto plane = [&](Index c) GRADINE_INLINE { return load(from + c * stride + i); };
    if (channels == 2) {
      hn::StoreInterleaved2(plane(0), plane(1), Tag<T>(), to + 2 * i);
    } else if (channels == 3) {
      hn::StoreInterleaved3(plane(0), plane(1), plane(2), Tag<T>(), to + 3 * i);
    } else {
      hn::StoreInterleaved4(plane(0), plane(1), plane(2), plane(3), Tag<T>(), to + 4 * i);
    }
  });
  return true;
}

}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
