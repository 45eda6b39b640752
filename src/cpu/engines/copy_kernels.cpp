#include "cpu/engines/copy_kernels.h"

#include <bit>

#include "core/element.h"
#include "cpu/simd/copy_ends.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/engines/copy_kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/narrow-inl.h"
#include "cpu/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

/// Short rows, such as channel blocks and pixels, would spend their time calling `memcpy`.
HWY_INLINE void copy_row(const std::byte* from, std::byte* to, Index bytes) {
  constexpr Index kPiece = 16;
  if (bytes >= kPiece && bytes <= 16 * kPiece) {
    for (Index i = 0; i < bytes - kPiece; i += kPiece) std::memcpy(to + i, from + i, kPiece);
    std::memcpy(to + bytes - kPiece, from + bytes - kPiece, kPiece);
  } else if (bytes > kPiece || bytes < 2) {
    std::memcpy(to, from, bytes);
  } else {
    (bytes >= 8   ? copy_ends<8>(from, to, bytes)
     : bytes >= 4 ? copy_ends<4>(from, to, bytes)
                  : copy_ends<2>(from, to, bytes));
  }
}

template <class T>
void move(Matrix<const std::byte> from, Matrix<std::byte> to, Index rows, Index columns) {
  constexpr Index kSize = sizeof(T);
  if (from.column_stride == 1 && to.column_stride == 1) {
    for (Index row = 0; row < rows; ++row) {
      copy_row(from.data + row * from.row_stride * kSize, to.data + row * to.row_stride * kSize,
               columns * kSize);
    }
    return;
  }
  const auto* const source = reinterpret_cast<const T*>(from.data);
  auto* const target = reinterpret_cast<T*>(to.data);
  if (from.row_stride == 1 && from.column_stride != 0 && to.column_stride == 1) {
    if (from.column_stride == rows && deinterleave(source, target, to.row_stride, rows, columns))
      return;
    if (to.row_stride == columns && interleave(source, from.column_stride, target, rows, columns))
      return;
    return transpose<T>(
        [=](Index column)
            GRADINE_INLINE { return from.data + column * from.column_stride * kSize; },
        [=](Index row) GRADINE_INLINE { return to.data + row * to.row_stride * kSize; }, rows,
        columns);
  }
  // Each element a few times over, as for a channel multiplier.
  if (from.row_stride == 1 && from.column_stride == 0 && to.column_stride == 1 &&
      to.row_stride == columns && interleave(source, 0, target, rows, columns)) {
    return;
  }
  for (Index row = 0; row < rows; ++row) {
    const T* const source_row = source + row * from.row_stride;
    T* const target_row = target + row * to.row_stride;
    if (from.column_stride == 0 && to.column_stride == 1) {
      const auto value = splat(*source_row);
      cover_row<T>(columns, [&](Index i, Index count)
                                GRADINE_INLINE { store(value, target_row + i, count); });
      continue;
    }
    for (Index column = 0; column < columns; ++column) {
      target_row[column * to.column_stride] = source_row[column * from.column_stride];
    }
  }
}

void transpose_cells(Lines<const std::byte> from, Lines<std::byte> to, Index rows, Index columns,
                     Index cell) {
  const auto column_at = [from](Index column)
                             GRADINE_INLINE { return from.data + from.starts[column]; };
  const auto row_at = [to](Index row) GRADINE_INLINE { return to.data + to.starts[row]; };
  if (cell == 1) return transpose<std::uint8_t>(column_at, row_at, rows, columns);
  if (cell == 2) return transpose<std::uint16_t>(column_at, row_at, rows, columns);
  if (cell == 4) return transpose<std::uint32_t>(column_at, row_at, rows, columns);
  if (cell == 8) return transpose<std::uint64_t>(column_at, row_at, rows, columns);
  for (Index row = 0; row < rows; ++row) {
    std::byte* const target = row_at(row);
    for (Index column = 0; column < columns; ++column) {
      copy_row(column_at(column) + row * cell, target + column * cell, cell);
    }
  }
}

void stream_bytes(const std::byte* from, std::byte* to, Index bytes) {
  using Byte = std::uint8_t;
  const Index head = -past_line(to) & (kCacheLine - 1);
  if (kLanes<Byte> == 1 || bytes < head + kCacheLine) return copy_row(from, to, bytes);
  if (head > 0) copy_row(from, to, head);
  Index i = head;
  for (; i + kCacheLine <= bytes; i += kCacheLine) {
    unrolled<kLanes<Byte> == 1 ? 0 : kCacheLine / kLanes<Byte>>([&](int v) GRADINE_INLINE {
      const Index at = i + v * kLanes<Byte>;
      hn::Stream(load(reinterpret_cast<const Byte*>(from + at)), Tag<Byte>(),
                 reinterpret_cast<Byte*>(to + at));
    });
  }
  if (i < bytes) copy_row(from + i, to + i, bytes - i);
}

/// Converts whole vectors with `vector(from, to)`, and the rest with the scalar conversions.
template <class From, class To, class Vector>
HWY_INLINE void convert(const void* from, void* to, Index count, const Vector& vector) {
  const auto* const source = static_cast<const From*>(from);
  auto* const target = static_cast<To*>(to);
  Index i = 0;
  if constexpr (kConvertsInRegisters) {
    for (; i + kLanes<float> <= count; i += kLanes<float>) vector(source + i, target + i);
  }
  for (; i < count; ++i) target[i] = To(static_cast<float>(source[i]));
}

template <Narrow S>
void widen(const void* from, void* to, Index count) {
  convert<S, float>(from, to, count, [](const S* source, float* target) GRADINE_INLINE {
    store(load_widened(source), target);
  });
}

template <Narrow S>
void round_to(const void* from, void* to, Index count) {
  convert<float, S>(from, to, count, [](const float* source, S* target) GRADINE_INLINE {
    auto value = load(source);
    if constexpr (std::same_as<S, BFloat16>) {
      // A NaN may have any payload here. It keeps only its sign, as in the scalar conversion.
      const auto quiet_nan = hn::CopySign(hn::BitCast(Tag<float>(), splat(0x7fc00000U)), value);
      value = hn::IfThenElse(hn::IsNaN(value), quiet_nan, value);
    }
    store_narrowed(value, target);
  });
}

using ByteTag = hn::Rebind<std::uint8_t, Tag<float>>;

void bool_to_f32(const void* from, void* to, Index count) {
  convert<BoolByte, float>(
      from, to, count, [](const BoolByte* source, float* target) GRADINE_INLINE {
        const auto bytes = hn::PromoteTo(Tag<std::int32_t>(), hn::LoadU(ByteTag(), &source->byte));
        store(hn::ConvertTo(Tag<float>(), hn::Min(bytes, splat(1))), target);
      });
}

void f32_to_bool(const void* from, void* to, Index count) {
  convert<float, BoolByte>(
      from, to, count, [](const float* source, BoolByte* target) GRADINE_INLINE {
        const auto is_zero = hn::RebindMask(Tag<std::int32_t>(), load(source) == zeros<float>());
        hn::StoreU(hn::DemoteTo(ByteTag(), hn::IfThenZeroElse(is_zero, splat(1))), ByteTag(),
                   &target->byte);
      });
}

/// Highway 1.0.3 cannot narrow 64-bit lanes. The compiler can, in a loop of a fixed length between
/// arrays that do not overlap. `kBoolean` makes 1 of all but 0.
template <class From, class To, bool kBoolean = false>
void convert_integers(const void* from, void* to, Index count) {
  const auto converted = [](Index value) GRADINE_INLINE {
    using Limits = std::numeric_limits<To>;
    if (kBoolean) return static_cast<To>(value != 0);
    return static_cast<To>(std::min<Index>(std::max<Index>(value, Limits::min()), Limits::max()));
  };
  const auto* const source = static_cast<const From*>(from);
  auto* const target = static_cast<To*>(to);
  std::array<To, 64> block;
  Index i = 0;
  for (; i + std::ssize(block) <= count; i += std::ssize(block)) {
    for (Index j = 0; j < std::ssize(block); ++j) block[j] = converted(source[i + j]);
    std::memcpy(target + i, block.data(), sizeof(block));
  }
  for (; i < count; ++i) target[i] = converted(source[i]);
}

template <class T>
void add(const void* from, void* to, Index size) {
  const auto* const source = static_cast<const T*>(from);
  auto* const target = static_cast<T*>(to);
  for_vectors<T>(size, [&](Index i, Index count) GRADINE_INLINE {
    store(load(target + i, count) + load(source + i, count), target + i, count);
  });
}

constexpr CopyKernels kCopyKernels{
    .move = {move<std::uint8_t>, move<std::uint16_t>, move<std::uint32_t>, move<std::uint64_t>},
    .transpose = transpose_cells,
    .f16_to_f32 = widen<Half>,
    .f32_to_f16 = round_to<Half>,
    .bf16_to_f32 = widen<BFloat16>,
    .f32_to_bf16 = round_to<BFloat16>,
    .bool_to_f32 = bool_to_f32,
    .f32_to_bool = f32_to_bool,
    .to_i64 = {convert_integers<std::int32_t, Index>, convert_integers<std::uint8_t, Index>,
               convert_integers<std::uint8_t, Index, true>},
    .from_i64 = {convert_integers<Index, std::int32_t>, convert_integers<Index, std::uint8_t>,
                 convert_integers<Index, std::uint8_t, true>},
    .add_f32 = add<float>,
    .add_f64 = add<double>,
    .stream = stream_bytes};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
const CopyKernels& CopyKernels::get(Isa isa) { GRADINE_RETURN_KERNELS(kCopyKernels); }
}  // namespace gradine
#endif
